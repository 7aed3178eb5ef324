"""What each part of training adds, on the fashion data (its log is simulated): nDCG@10.

`stages` takes one trained model apart. `recipes` varies how the first stage is fitted, as the mean of three seeds; each
model is scored as it comes out, whether or not `train` would have published it.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from datagen.examples import gather
from retrieval import Index
from retrieval.evaluation.comparison import Comparison
from retrieval.evaluation.judgments import read_judged
from retrieval.evaluation.systems import System
from retrieval.index.generation import Generation
from retrieval.model.model import Model
from tests.benchmarks.quality import LOG
from tests.benchmarks.workspace import main
from training import Settings
from training.data import load_data, split_examples
from training.tuning import best_model

SEEDS = (0, 1, 2)
RECIPES = {
    "rules: `disjoint`, `not-all` (the patent's claims)": {"query_rule": "disjoint"},
    "rules: `disjoint` for both": {"query_rule": "disjoint", "title_rule": "disjoint"},
    "rules: `at-most-one` for both": {"query_rule": "at-most-one", "title_rule": "at-most-one"},
    "mining nearest the positive picture": {"mine_near": "picture"},
    "loss: positive-aware alone": {"info_nce": 0},
    "loss: plain triplet alone": {"loss": "triplet", "info_nce": 0},
    "loss: InfoNCE alone": {"loss": "info-nce"},
}


def row_printer(space):
    """Return the generation to train on, and a function that prints some models' mean figures."""

    def live(at):
        return Generation(Index.open(at).folder, 1)

    tests = [
        (live(space.fashion(name, titles)), f"fashion/{name}-judgments.tsv")
        for name in ("catalog", "new")
        for titles in (True, False)
    ]
    tests.append((live(space.index("flickr8k/dev")), "flickr8k/dev.tsv"))
    tests = [(generation, read_judged([space.data / file], generation.names, None, None)) for generation, file in tests]
    tests[-1] = tests[-1][0], tests[-1][1][::5]  # one caption of each photo

    def row(label, *models):
        cells = []
        for generation, queries in tests:
            results = (Comparison.of(queries, [System("", generation, model)]).subject for model in models)
            metric = "recall@1" if generation is tests[-1][0] else "ndcg@10"
            cells.append(f"{np.mean([result.values[metric].mean() for result in results]):.3f}")
        print(f"| {label} | {' | '.join(cells)} |", flush=True)

    print("| | catalog | pictures only | new | pictures only | Flickr8k R@1 |\n|---|---|---|---|---|---|")
    return tests[0][0], row


def stages(space):
    folder = space.train("fashion", space.fashion("catalog", True), "--log", space.data / LOG, "--minutes", 0)
    model, row = Model.load(folder), row_printer(space)[1]

    def mixed(**weights):
        return replace(model, mix=replace(model.mix, **weights))

    row("both stages", model)
    row("untrained", model.untrained())
    row("the first stage alone", model.first_stage())
    row("the first stage, before it is refitted on everything", model.before_refit())
    row("no term links", mixed(links=0))
    row("no domain gate: trust by known terms alone", model.without("domain."))
    row("full trust in every query", mixed(tolerance=1e9))


def recipes(space):
    home, row = row_printer(space)

    def data(log=space.data / LOG, tasks=Settings.tasks):
        examples = gather(home, log)
        return load_data(examples.scorer, examples, *split_examples(examples, tasks))

    def fit(on, **recipe):
        return [best_model(on, Settings(seed=seed, recipe=recipe), deadline=0)[0] for seed in SEEDS]

    both = data()
    row("default", *fit(both))
    row("queries alone", *fit(data(tasks=("query",))))
    row("titles alone", *fit(data(tasks=("title",))))
    for label, recipe in RECIPES.items():
        row(label, *fit(both, **recipe))
    pl.read_csv(space.data / LOG).filter(clicked=1).select("query", "image").write_csv(space.scratch / "bare.csv")
    row("bare clicks: no positions, skips or users", *fit(data(space.scratch / "bare.csv")))


if __name__ == "__main__":
    main(stages, recipes)
