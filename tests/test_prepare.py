from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import read, run, write_rows

from cage_ray.data.operations import fold_of_each_row
from cage_ray.errors import InputError


@pytest.fixture
def prepare(tmp_path_factory):
    def prepare(data, **values):
        out = tmp_path_factory.mktemp("prepared")
        run("prepare", data, out=out, **values)
        return out

    return prepare


def test_fewer_choices_keep_the_right_one_and_vary_by_seed(prepare):
    source = read("sample:train")
    first, again, other = (read(prepare("sample:train", keep_choices=2, seed=s)) for s in (0, 0, 1))
    assert first == again != other
    assert read(prepare("sample:train", keep_choices=2, limit=9)) == first[:9]
    for before, after in zip(source, first, strict=True):
        assert len(after["choices"]) == 2
        assert after["choices"][after["label"]] == before["choices"][before["label"]]
    assert 90 < sum(row["label"] for row in first) < 150


def test_the_other_label_is_that_of_two_choices(prepare):
    two = prepare("sample:dev", keep_choices=2)
    expected = [row | {"label": 1 - row["label"]} for row in read(two)]
    assert read(prepare(two, other_label=True)) == expected
    with pytest.raises(InputError, match="60 labels and up to 3 choices"):
        prepare("sample:dev", other_label=True)


def test_folds_part_the_rows_and_join_again_in_order(prepare):
    folds = [prepare("sample:dev", folds=3, only_fold=fold) for fold in range(3)]
    assert [len(read(fold)) for fold in folds] == [20] * 3
    assert read(prepare(folds)) == read("sample:dev")
    assert read(prepare(folds[1:])) == read(prepare("sample:dev", folds=3, without_fold=0))
    assert read(prepare("sample:dev", folds=3, only_fold=0, seed=1)) != read(folds[0])


@given(
    st.lists(st.tuples(st.integers(0, 30), st.none() | st.integers(0, 9)), max_size=30),
    st.randoms(),
)
def test_no_group_or_repeated_question_is_in_two_folds(pairs, random):
    pairs = [*pairs, (98, None), (99, None)]

    def folds_of(pairs):
        rows = [{"context": f"Q {n}", "lead_in": "", "choices": [], "topic": t} for n, t in pairs]
        return fold_of_each_row(pa.Table.from_pylist(rows), 2, "topic", 0).tolist()

    placed = set(zip(pairs, folds_of(pairs), strict=True))
    for part in range(2):
        seen = {(pair[part], fold) for pair, fold in placed if pair[part] is not None}
        assert set(Counter(value for value, _ in seen).values()) <= {1}
    random.shuffle(pairs)
    assert set(zip(pairs, folds_of(pairs), strict=True)) == placed


def test_tables_with_the_same_ids_keep_every_row(prepare, tmp_path):
    files = [write_rows(tmp_path / f"{n}.jsonl", [{"context": n, n: "own"}]) for n in "ab"]
    rows = [(row["id"], row["row"], row["context"], row["b"]) for row in read(prepare(files))]
    assert rows == [("0:0", 0, "a", None), ("1:0", 1, "b", "own")]


def test_filler_goes_and_its_rows_stay(prepare, tmp_path):
    rows = [{"context": "q", "references": [text]} for text in ("same", "same", "own")]
    prepared = read(prepare(write_rows(tmp_path / "q.jsonl", rows), drop_filler=2))
    assert [row["references"] for row in prepared] == [[], [], ["own"]]


def test_human_text_is_marked_as_oracle_until_it_is_shuffled(prepare):
    human = prepare("sample:dev", explanations="references")
    for data, oracle in [
        (human, True),
        (prepare(human, explanations="So: {explanation}"), True),
        (prepare(human, blank_revealing=True), True),
        (prepare([prepare("sample:train", explanations="{context}"), human]), True),
        (prepare(human, explanations="shuffled"), False),
        (prepare(human, explanations="{context}"), False),
    ]:
        assert run("evaluate", data).results["oracle"] == oracle


def test_an_explanation_that_shares_a_word_with_a_choice_is_blanked(prepare, tmp_path):
    rows = [{"context": text, "choices": ["red hen", "dog"]} for text in ("A Hen.", "Then dogs")]
    data = write_rows(tmp_path / "q.jsonl", rows)
    prepared = read(prepare(data, explanations="{context}", blank_revealing=True))
    assert [row["explanation"] for row in prepared] == ["", "Then dogs"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"folds": 3}, "A split needs"),
        ({"folds": 3, "only_fold": 3}, "A split needs"),
        ({"folds": 2, "only_fold": 0, "group": "writen_by"}, "Did you mean 'written_by'"),
        ({"folds": 2, "only_fold": 0, "group": "written_by"}, "too few for 2 folds"),
        ({"explanations": "shufled"}, "Did you mean 'shuffled'"),
        ({"explanations": "{label}"}, "scored against"),
    ],
)
def test_a_mistake_is_named(prepare, values, cause):
    with pytest.raises(InputError, match=cause):
        prepare("sample:dev", **values)
