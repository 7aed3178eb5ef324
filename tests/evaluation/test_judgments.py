import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import InputError
from retrieval.catalog.names import Names
from retrieval.catalog.titles import read_titles
from retrieval.evaluation.judgments import read_judged
from retrieval.evaluation.metrics import Estimate

NAMES = Names(["train/1.jpg", "test/1.jpg", "a.jpg", "b.jpg", "c.jpg"], [("MH01", 2)])


def judged(path, topics=None):
    return [(query.text, query.grades, query.kind) for query in read_judged([path], NAMES, topics, None)]


def test_items_kinds_and_rows_without_a_rating(file):
    table = file(
        "id,query,item,rating,kind,date\n1,dog,MH01,2,plain,2026-01-01\n2,dgo,MH01,1,typo,\n3,cat,b,,\n4,,,NULL,"
    )
    assert judged(table) == [("dog", {"a.jpg": 2}, "plain"), ("dgo", {"a.jpg": 1}, "typo")]
    with pytest.raises(InputError, match="line 2: `image` is empty"):
        judged(file("query,image,rating\ndog,,1"))


def test_beir(file, tmp_path):
    (tmp_path / "qrels").mkdir()
    qrels = file("query-id\tcorpus-id\tscore\nq1\ta\t2\nq1\tb\t0\n", "qrels/test.tsv")
    with pytest.raises(InputError, match="--topics"):
        judged(qrels)
    queries = file('{"_id": "q1", "text": "dog", "metadata": {}}\n{"_id": "q2", "text": "cat"}', "queries.jsonl")
    assert judged(qrels) == judged(qrels, queries) == [("dog", {"a.jpg": 2, "b.jpg": 0}, None)]


@pytest.mark.parametrize(
    "topics",
    [
        "007\tred dog\tanimals\r\n",
        "7 red dog",
        'qid,query\n7,"red dog"',
        "<top><num>Number: 007</num><title>red dog</title></top>",
        '<topics>\n<topic number="7" type="single">\n<query>red dog</query>\n</topic>\n</topics>',
    ],
)
def test_topics(file, topics):
    assert judged(file("7 0 a.jpg 1\n", "qrels"), file(topics, "topics")) == [("red dog", {"a.jpg": 1}, None)]


def test_karpathy_splits_keep_training_and_scoring_apart(file):
    images = [
        {"filepath": "val2014", "filename": f"{name}.jpg", "split": split, "sentences": [{"raw": split, "tokens": []}]}
        for name, split in zip("abcd", ["train", "restval", "val", "test"], strict=True)
    ]
    path = file(json.dumps({"images": images, "dataset": "coco"}))
    assert read_titles(path, NAMES)[0]["text"].to_list() == ["train", "restval"]
    assert judged(path) == [("val", {"c.jpg": 1}, None)]  # the index has no picture of the test split


def test_a_file_name_is_relative_to_its_metadata_file(file, tmp_path):
    (tmp_path / "test").mkdir()
    path = file("file_name,text\n1.jpg,dog\na.jpg,cat", "test/metadata.csv")
    assert read_titles(path, NAMES)[0]["picture"].to_list() == [1, 2]
    assert judged(path)[0] == ("dog", {"test/1.jpg": 1}, None)


@given(st.lists(st.sampled_from([0, 0.5, 1]), min_size=1, max_size=6))
def test_a_few_scores_give_a_wide_but_possible_interval(scores):
    estimate = Estimate.of_scores(np.array(scores, float))
    assert 0 <= estimate.low <= estimate.mean <= estimate.high <= 1
    assert estimate.high - estimate.low > 0.25
