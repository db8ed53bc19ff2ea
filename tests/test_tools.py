"""check, export, and setting bad rows aside."""

import csv
import json

from hypothesis import given
from hypothesis import strategies as st
from tiny import read, run, write_rows

from cage_ray.data.spreadsheets import to_csv

COLUMNS = "--columns id=qid,context=stem,choices=a+b+c,label=key"
FAULTY = """qid,stem,a,b,c,key
1,"What
flies?",bird,stone,,A
1,What sinks?,cork,stone,,B
3,What burns?,wood,ice,,C
4,What melts?,ice,,,A
5,Too, many,commas,in,this,A
6,What floats?,cork,stone,nail,a
"""


def test_check_lists_every_problem_with_its_line_and_column(command, tmp_path):
    (file := tmp_path / "q.csv").write_text(FAULTY + ",Why?,x,y,,A\n" * 30)
    status, output = command(f"check {file} {COLUMNS}")
    assert status == 2
    for problem in [
        "line 4, column qid: the id '1' repeats",
        "line 5, column key: the label 'C'",
        "line 6, column a+b+c: there is one choice",
        "line 7: there are 7 cells",
        "line 38, column qid: the id is blank",
    ]:
        assert f"{file}, {problem}" in output
    assert "0 (cork)" in output


def test_check_lists_the_problems_of_a_file_with_no_good_row(command, tmp_path):
    (file := tmp_path / "q.csv").write_text("qid,stem,a,b,c,key\n1,Why?,x,,,A\n")
    status, output = command(f"check {file} {COLUMNS}")
    assert (status, output.count("line 2, column a+b+c: there is one choice")) == (2, 1)


def test_check_prints_all_rows_as_read(command):
    status, output = command("check sample:dev --json")
    assert (status, [json.loads(line) for line in output.splitlines()]) == (0, read("sample:dev"))


def test_text_cannot_drive_the_terminal(command, tmp_path):
    data = write_rows(tmp_path / "q.jsonl", [{"context": "\x1b[2J[bold]x"}])
    assert r"\x1b[2J[bold]x" in command(f"check {data}")[1]


def test_bad_rows_stop_a_job_unless_they_are_set_aside(command, tmp_path):
    (tmp_path / "q.csv").write_text(FAULTY)
    line = f"prepare {tmp_path}/q.csv {COLUMNS} --out {tmp_path}/out"
    assert command(line)[0] == 2
    assert not (tmp_path / "out").exists()
    assert command(f"{line} --set-aside-bad-rows")[0] == 0
    assert [(row["id"], row["row"]) for row in read(tmp_path / "out")] == [("1", 0), ("6", 5)]
    bad = list(map(json.loads, (tmp_path / "out/_bad_rows.jsonl").read_text().splitlines()))
    assert [row["values"].get("stem") for row in bad] == [
        "What sinks?",
        "What burns?",
        "What melts?",
        None,
    ]
    assert "repeats" in bad[0]["reasons"][0]


def test_an_export_is_in_her_order_and_reads_back(command, tmp_path):
    source = [
        {
            "id": f"00{n}",
            "context": f"Café {n}?",
            "choices": ["x", "y", "z"][: 2 + n % 2],
            "label": 1,
        }
        for n in range(9)
    ]
    data = write_rows(tmp_path / "q.jsonl", [row | {"topic": "own"} for row in source])
    for fold in range(2):
        run("prepare", data, folds=2, only_fold=fold, out=tmp_path / str(fold))
    run("prepare", [tmp_path / "1", tmp_path / "0"], out=tmp_path / "both")
    for _ in range(2):
        assert command(f"export {tmp_path}/both --out {tmp_path}/a.csv")[0] == 0
    assert read(tmp_path / "a.csv") == read(data)
    status, output = command(f"export {tmp_path}/0 --out {tmp_path}/a.csv")
    assert (status, "exists" in output, read(tmp_path / "a.csv")) == (2, True, read(data))


@given(st.text(" \t\r\n", max_size=2), st.sampled_from("=+-@"), st.text('a1(,;"\n', max_size=5))
def test_no_cell_can_run_as_a_formula(space, sign, rest):
    formula = f"{space}{sign}SUM{rest}"
    lines = to_csv([[formula, -1.5, f"x{formula}"]]).decode("utf-8-sig").splitlines(keepends=True)
    assert list(csv.reader(lines)) == [[f"'{formula}", "-1.5", f"x{formula}"]]
