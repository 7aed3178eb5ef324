import ir_measures
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ir_measures import RR, R, nDCG
from scipy import stats

from retrieval.evaluation.metrics import Estimate, score
from tests.shop import ids

MEASURES = {"recall@1": R @ 1, "recall@5": R @ 5, "recall@10": R @ 10, "mrr@10": RR @ 10, "ndcg@10": nDCG @ 10}
pictures = st.sampled_from("abcdefghijklmnop")


@pytest.fixture
def evaluate(run, trained):
    return lambda *arguments: run("eval", *arguments, "--index", trained[0].folder.path, "--json")


@given(st.lists(pictures, unique=True, min_size=1), st.dictionaries(pictures, st.integers(0, 3), min_size=1))
def test_metrics_match_ir_measures(ranking, grades):
    theirs = ir_measures.calc_aggregate(
        MEASURES.values(), {"q": grades}, {"q": {p: -float(i) for i, p in enumerate(ranking)}}
    )
    ours = score([ranking], [grades])
    assert {name: ours[name][0] for name in MEASURES} == pytest.approx(
        {name: theirs[m] for name, m in MEASURES.items()}
    )


def test_intervals_and_the_paired_test_match_scipy():
    a, b = np.random.default_rng(0).random((2, 40))
    ours, theirs = Estimate.of(a - b), stats.ttest_rel(a, b)
    assert (ours.p, ours.low, ours.high) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()))
    assert Estimate.of(a - a) == Estimate(0, 0, 0, 1)


def test_captions_are_scored_on_what_search_returns(evaluate, trained, shop, tmp_path):
    captions = pl.read_csv(shop.catalog).select("image", caption=pl.format("{} {}", "Colour", "brand")).gather_every(7)
    captions.write_csv(tmp_path / "captions.csv")
    found = [image in ids(trained[0].search(caption, 5)) for image, caption in captions.rows()]
    result = evaluate(tmp_path / "captions.csv")[1]
    assert (result["queries"], result["recall@5"]) == (len(captions), pytest.approx(np.mean(found)))
    assert 0 < np.mean(found) < 1


def test_every_kind_of_system_can_be_compared(evaluate, trained, shop):
    names = ["previous", "1", "untrained", "bm25", trained[2]]
    result = evaluate(shop.judgments, *(word for name in names for word in ("--against", name)))[1]
    previous, first, untrained, bm25, folder = result["against"]
    assert previous["ndcg@10"] == first["ndcg@10"] == pytest.approx(untrained["ndcg@10"])
    assert untrained["gain"]["ndcg@10"]["low"] > 0 and folder["gain"]["ndcg@10"]["mean"] == 0
    assert bm25["ndcg@10"] == pytest.approx(1 / 3, abs=0.05)  # it knows the colour, but not users' words for shapes
    groups = {name: group["queries"] for name, group in result["groups"].items()}
    assert groups["training: seen"] == groups["language: en"] == groups["length: 1-2 terms"] == 30


def test_a_regression_fails_only_when_asked(evaluate, shop):
    assert evaluate(shop.judgments, "--fail-on-regression")[0] == 0
    assert evaluate(shop.judgments, "--system", "1", "--against", "live")[0] == 0
    code, result, _ = evaluate(shop.judgments, "--system", "1", "--fail-on-regression")
    assert (code, result["regression"]) == (1, True)


def test_trec_files_in_and_out(evaluate, shop, tmp_path):
    table = pl.read_csv(shop.judgments, separator="\t").with_columns(topic=pl.col("query").rank("dense") + 400)
    qrels, topics, out = tmp_path / "qrels", tmp_path / "topics", tmp_path / "run"
    qrels.write_text("".join(f"{topic} 0 {image} {grade}\n" for _, image, grade, topic in table.rows()))
    assert "--topics" in evaluate(qrels)[2]
    for form in ("{}\t{}\n", "<top>\n<num> Number: {}\n<title> {}\n<desc> More words\n</top>\n"):
        topics.write_text("".join(form.format(*row) for row in table.select("topic", "query").unique().rows()))
        result = evaluate(qrels, "--topics", topics, "--system", "1", "--run-out", out)[1]
        assert result["ndcg@10"] == pytest.approx(evaluate(shop.judgments, "--system", "1")[1]["ndcg@10"])
    theirs = ir_measures.calc_aggregate(
        [nDCG @ 10], ir_measures.read_trec_qrels(str(qrels)), ir_measures.read_trec_run(str(out))
    )
    again = evaluate(qrels, "--topics", topics, "--system", out)[1]
    assert again["ndcg@10"] == pytest.approx(theirs[nDCG @ 10]) == pytest.approx(result["ndcg@10"], abs=0.01)


def test_a_log_is_scored_only_after_what_was_trained_on(evaluate, shop, tmp_path):
    code, _, message = evaluate(shop.log)
    assert code == 2 and "no click since 2026-03-25" in message
    (tmp_path / "log.csv").write_text("time,query,image\n2026-03-02,blue box,000.png\n2026-04-01,red ball,000.png\n")
    assert evaluate(tmp_path / "log.csv")[1]["queries"] == 1
    assert evaluate(tmp_path / "log.csv", "--since", "2026-03-01")[1]["queries"] == 2


def test_the_report_is_one_page_in_which_queries_stay_text(evaluate, shop, tmp_path):
    judgments = shop.judgments.read_text().replace("red ball", "red <script>alert(1)</script>")
    (tmp_path / "judgments.tsv").write_text("\n".join(judgments.splitlines()[:49]))
    evaluate(tmp_path / "judgments.tsv", "--report", tmp_path / "alone.html")
    evaluate(shop.judgments, "--against", "untrained", "--report", tmp_path / "compared.html")
    alone, compared = ((tmp_path / name).read_text() for name in ("alone.html", "compared.html"))
    assert "red &lt;script&gt;" in alone and "<script" not in alone
    assert "Gained most" in compared and compared.count("<img") == compared.count('src="data:image/jpeg') >= 60
