"""How soon interleaving tells two rankings apart, beside an A/B test; the shoppers are simulated.

The rankings are what the shoppers want, blurred: less so for the better model, by as much as gains 5% of clicks.
Equal models differ in the order of results that are equally good.
"""

import numpy as np
from scipy import optimize, stats

from retrieval.events.experiments import tally
from retrieval.search.interleave import team_draft
from tests.benchmarks.loop import world
from tests.benchmarks.workspace import main, show
from training.shoppers import LOOKS, PAGE

RUNS, GAIN, POWER, LOOKS_TAKEN = 200, 1.05, 0.9, 14
EQUAL_SEARCHES = 1400


def experiments(space):
    _, shoppers, _ = world(space.data, seed=0)
    random, items = np.random.default_rng(0), np.array(list(shoppers.rows))
    rates = np.array([shoppers.rates(wish, np.arange(len(items))) for wish in shoppers.wishes])
    rows = {wish.query: row for row, wish in enumerate(shoppers.wishes)}
    own, other = random.standard_normal((2, *rates.shape))

    def ranked(scores):
        return np.argsort(-scores, axis=1)[:, : PAGE + 1]

    def clicks(ranking):
        """The mean and the variance of a search's clicks."""
        chances = np.take_along_axis(rates, ranking[:, :PAGE], axis=1) * LOOKS
        mean = shoppers.traffic @ chances.sum(axis=1)
        return mean, shoppers.traffic @ ((chances * (1 - chances)).sum(axis=1) + chances.sum(axis=1) ** 2) - mean**2

    def winners(live, candidate, searches):
        live, candidate = items[live].tolist(), items[candidate].tolist()
        for _ in range(RUNS):
            lines, winner = [], None
            for number, (user, wish) in enumerate(shoppers.visits(searches), 1):
                drafted = team_draft(live[rows[wish.query]], candidate[rows[wish.query]], f"{wish.query} {user}", "")
                about = {"user": user, "query": wish.query, "action": "click"}
                chosen = shoppers.clicks(wish, [item for item, _ in drafted[:PAGE]])
                lines += [about | {"item": drafted[place][0], "team": drafted[place][1]} for place in chosen]
                if (searches - number) % (searches // LOOKS_TAKEN) == 0 and (winner := tally(lines).winner):
                    break
            yield winner

    found = list(winners(ranked(rates + 1e-6 * own), ranked(rates + 1e-6 * other), EQUAL_SEARCHES))
    show("equal models", runs=RUNS, searches=EQUAL_SEARCHES, with_a_winner=RUNS - found.count(None))
    live = ranked(np.log(rates) + 0.8 * own)
    mean, variance = clicks(live)
    for label, noise in (("the same mistakes, but smaller", own), ("other mistakes", other)):
        blur = optimize.brentq(
            lambda b, n=noise: clicks(ranked(np.log(rates) + b * n))[0] - GAIN * mean, 0, 1.5, xtol=1e-3
        )
        candidate = ranked(np.log(rates) + blur * noise)
        gain = clicks(candidate)[0] - mean
        # Looked at once, at its end, which favours the A/B test.
        needed = int(4 * variance * (stats.norm.ppf(0.975) + stats.norm.ppf(POWER)) ** 2 / gain**2)
        found = list(winners(live, candidate, needed // 5))
        wins = {"candidate_wins": found.count("candidate"), "live_wins": found.count("live")}
        show(label, gain=gain / mean, ab_test_needs=needed, searches=needed // 5, runs=RUNS, **wins)


if __name__ == "__main__":
    main(experiments)
