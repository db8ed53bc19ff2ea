"""Comparisons, answer files and rating sheets."""

import csv

import pytest
from tiny import read, run, write_rows

from cage_ray.errors import InputError


def predictions(path, right, **changes):
    rows = [
        {
            "id": n,
            "context": "q",
            "choices": ["x", "y", "z"],
            "label": 1,
            "prediction": int(n in right),
        }
        for n in range(200)
    ]
    return write_rows(path, [row | changes for row in reversed(rows)])


def test_two_arms_get_a_paired_difference_and_a_verdict(tmp_path):
    better = [predictions(tmp_path / f"a{n}.jsonl", range(n, 150 + n)) for n in range(2)]
    worse = [predictions(tmp_path / f"b{n}.jsonl", range(n, 130 + n)) for n in range(2)]
    gain = run("evaluate", better, against=worse).results["comparison"]["accuracy"]
    assert (gain["against"], gain["difference"], gain["verdict"]) == (65, 10, "helps")
    # Unpaired, the interval would reach 9 points to each side.
    assert gain["interval"] == pytest.approx([5.8, 14.2], abs=0.5)
    assert (
        run("evaluate", worse, against=better).results["comparison"]["accuracy"]["verdict"]
        == "hurts"
    )
    alone = run("evaluate", better[0], against=worse).results["comparison"]["accuracy"]
    assert alone["verdict"] == "one seed: the interval is over rows only"


def test_a_seed_at_chance_is_flagged(tmp_path):
    seeds = [predictions(tmp_path / f"{right}.jsonl", range(right)) for right in (150, 70, 10)]
    assert run("evaluate", seeds).results["seeds_at_chance"] == [1]


def test_outputs_that_cannot_be_paired_are_refused(tmp_path):
    first = predictions(tmp_path / "a.jsonl", range(9))
    relabelled = predictions(tmp_path / "b.jsonl", range(9), label=0)
    unpredicted = write_rows(
        tmp_path / "c.jsonl",
        [
            {name: row[name] for name in ("id", "context", "choices", "label")}
            for row in read(first)
        ],
    )
    for data, against, cause in [
        ([first], [relabelled], "differ in their ids or labels"),
        ([first, first], [], "given twice"),
        ([first], [unpredicted], "no score in common"),
    ]:
        with pytest.raises(InputError, match=cause):
            run("evaluate", data, against=against)


@pytest.mark.parametrize(
    ("answers", "outcome"),
    [
        ("b,A\na,B\n", 50),
        ("a,1\nb,1\n", 100),
        ("a,B\n", "no answer for 1 ids"),
        ("a,B\nb,B\nc,B\n", "no id 'c'"),
        ("a,B\na,B\nb,B\n", "'a' repeats"),
        ("a,B\nb,Z\n", "line 2: the answer 'Z'"),
    ],
)
def test_a_submission_has_each_id_once(tmp_path, answers, outcome):
    rows = [{"id": name, "context": "", "choices": ["x", "y"], "label": 1} for name in "ab"]
    data = write_rows(tmp_path / "q.jsonl", rows)
    (tmp_path / "answers.csv").write_text(answers)
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            run("evaluate", data, submission=tmp_path / "answers.csv")
    else:
        results = run("evaluate", data, submission=tmp_path / "answers.csv").results
        assert results["accuracy"] == outcome


@pytest.mark.parametrize(
    ("subtask", "row", "line", "measure"),
    [
        ("A", {"choices": ["x", "y"], "label": 1, "prediction": 1}, "007,1", "accuracy"),
        ("B", {"choices": ["x", "y", "z"], "label": 2, "prediction": 2}, "007,C", "accuracy"),
        (
            "C",
            {"references": ['a; b, "c" d'], "explanation": 'a; b, "c" d'},
            '007,"a; b, ""c"" d"',
            "bleu_comve",
        ),
    ],
)
def test_an_answer_file_has_the_official_form_and_reads_back(tmp_path, subtask, row, line, measure):
    data = write_rows(tmp_path / "q.jsonl", [{"id": "007", "context": "q", **row}])
    run("evaluate", data, write_submission=subtask, out=tmp_path / "out")
    answers = tmp_path / "out" / f"subtask{subtask}_answers.csv"
    assert answers.read_text() == f"{line}\n"
    assert run("evaluate", data, submission=answers).results[measure] == pytest.approx(100)


def test_a_blind_sheet_is_scored_once_people_have_filled_it_in(tmp_path):
    rows = [{"id": f"secret{n}", "context": "q", "explanation": f"={n}"} for n in range(30)]
    data = write_rows(tmp_path / "q.jsonl", [row | {"references": ["secret"]} for row in rows])
    run("evaluate", data, rating_sheet=4, out=tmp_path / "out")
    sheet = tmp_path / "out/ratings.csv"
    assert "secret" not in sheet.read_text()
    header, *lines = csv.reader(sheet.read_text(encoding="utf-8-sig").splitlines())
    assert [line[3][:2] for line in lines] == ["'="] * 4
    with pytest.raises(InputError, match="no ratings yet"):
        run("evaluate", data, ratings=sheet)

    def fill_in(*ratings):
        with sheet.open("w", newline="") as file:
            filled = [line[:-1] + pair for line, pair in zip(lines, ratings, strict=True)]
            csv.writer(file, delimiter=";").writerows([[*header, "Rating 2"], *filled])

    fill_in([3, 2], [0, ""], [2, 2], ["", ""])
    run("evaluate", data, rating_sheet=4, out=tmp_path / "out")
    results = run("evaluate", data, ratings=sheet).results
    assert (results["rating"], results["rating_rows"]) == (1.5, 3)
    other = write_rows(tmp_path / "other.jsonl", [row | {"explanation": "new"} for row in rows])
    with pytest.raises(InputError, match="not one of these explanations"):
        run("evaluate", other, ratings=sheet)
    fill_in([4, 2], [0, ""], [2, 2], ["", ""])
    with pytest.raises(InputError, match="line 2: the rating '4'"):
        run("evaluate", data, ratings=sheet)
