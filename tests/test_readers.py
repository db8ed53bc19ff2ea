import csv
import json
import re
from datetime import date
from itertools import zip_longest

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import read, write_rows

from cage_ray.data.file_questions import Reading
from cage_ray.data.schema import with_columns
from cage_ray.data.sources import open_questions
from cage_ray.errors import InputError
from cage_ray.store.address import Address

SWAG = (
    ",video-id,fold-ind,sent1,sent2,ending0,ending1,ending2,ending3,label\n"
    '007,v1,3,"He waves, twice.",She,None,NA,1.50,"waves\nback",3\n'
    "8,v2,3,A café opens.,It,a,b,c,d,\n"
)

COLUMNS = "id=qid,context=stem,choices=a+b+c+d,label=key"

# A workbook cannot hold control characters, and XML changes a carriage return.
texts = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc", "Cn"], include_characters='\n\t",;'),
    max_size=12,
).filter(str.strip) | st.sampled_from(["007", "None", "NA", "1.50", "TRUE", "=1+1", "[SEP]"])


@st.composite
def questions(draw):
    choices = draw(st.lists(texts, min_size=2, max_size=4))
    return {
        "context": draw(texts),
        "lead_in": draw(texts | st.just("")),
        "choices": choices,
        "label": draw(st.none() | st.integers(0, len(choices) - 1)),
        "references": draw(st.lists(texts, max_size=3)),
        "note": draw(texts),
    }


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
            for cell in sheet[sheet.max_row]:
                if cell.data_type == "f":
                    cell.data_type = "s"
    book.save(path)
    return path


def write_in_every_format(folder, rows):
    write_rows(folder / "a.jsonl", rows)
    (folder / "a.json").write_text(json.dumps(rows))
    (folder / "wrapped.json").write_text(json.dumps({"version": 1, "data": rows}))
    pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet")
    lines = [[json.dumps(v) if isinstance(v, list) else v for v in row.values()] for row in rows]
    for name, separator in [("a.csv", ","), ("semicolons.csv", ";"), ("a.tsv", "\t")]:
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=separator).writerows([rows[0], *lines])
    write_workbook(folder / "a.xlsx", quiz=[list(rows[0]), *lines])
    return sorted(folder.iterdir())


def read_as(data, limit=None, **reading):
    return open_questions(str(data), limit, Reading(**reading)).table().to_pylist()


@given(rows=st.lists(questions(), min_size=1, max_size=5), mapped=st.booleans())
def test_a_table_reads_back_the_same_from_every_format(tmp_path_factory, rows, mapped):
    rows = [{"id": f"0{number}", **row} for number, row in enumerate(rows)]
    hers = [
        {"QID": row["id"], "stem": row["context"], "key": row["label"]}
        | dict(zip_longest("abcd", row["choices"]))
        | {name: row[name] for name in ("lead_in", "references", "note")}
        for row in rows
    ]
    reading = {"columns": COLUMNS, "labels": "from-0"} if mapped else {}
    expected = [row | {"row": number} for number, row in enumerate(rows)]
    for file in write_in_every_format(tmp_path_factory.mktemp("formats"), hers if mapped else rows):
        assert read_as(file, **reading) == expected, file.name


@pytest.mark.parametrize(
    "content",
    [
        "id,sent0,sent1,label\n7,a,b,1",
        "id,FalseSent,OptionA,OptionB,OptionC,label\n7,c d,a,b,,B",
        "id,question,choice_0,choice_1,choice_2,label\n7,c d,a,b,,1",
        "id,context,choice_a,choice_b,label\n7,c d,a,b,B",
        "InputStoryid,InputSentence1,InputSentence2,InputSentence3,InputSentence4,"
        "RandomFifthSentenceQuiz1,RandomFifthSentenceQuiz2,AnswerRightEnding\n7,c,d,,,a,b,2",
        '{"id": 7, "question": "c d", "choices": {"label": ["A", "B"], "text": ["a", "b"]}, '
        '"answerKey": "B"}',
        '{"id": 7, "answerKey": "2", "question": {"stem": "c d", "choices": '
        '[{"label": "1", "text": "a"}, {"label": "2", "text": "b"}]}}',
    ],
)
def test_published_layouts_need_no_columns(tmp_path, content):
    file = tmp_path / ("q.jsonl" if content[0] == "{" else "q.csv")
    file.write_text(content)
    [row] = read(file)
    assert (row["id"], row["choices"][:2], row["label"]) == ("7", ["a", "b"], 1)
    assert row["context"] == ("" if "sent0" in content else "c d")


def write_quiz(path, labels, choices="dog,cat,cow,"):
    lines = [f"q{number},Why?,{choices},{label}" for number, label in enumerate(labels)]
    path.write_text("\n".join(["qid,stem,a,b,c,d,key", *lines]))
    return path


@pytest.mark.parametrize(
    ("labels", "choices", "outcome"),
    [
        (["A", "c", " "], "dog,cat,cow,", [0, 2, None]),
        (["Dog ", "cow"], "dog,cat,cow,", [0, 2]),
        ([1, 0], "dog,cat,cow,", [1, 0]),
        ([1, "3.0"], "dog,cat,cow,", [0, 2]),
        ([1, 7], "7,1,3,", [1, 0]),
        ([1, 3], "1,2,3,", [0, 2]),
        ([1, 2], "dog,cat,cow,", "--labels from-0 or --labels from-1"),
        ([0, 3], "dog,cat,cow,", "--labels from-0 or --labels from-1"),
        ([1, 3], "3,2,1,", "--labels text or --labels from-1"),
        (["A", "B"], "B,A,O,", "--labels letters or --labels text"),
        (["A", "B", "D"], "dog,cat,cow,", "line 4, column key"),
        (["A"], "dog,,cow,", "line 2, column b: this choice is blank"),
    ],
)
def test_labels_are_read_as_the_file_settles(tmp_path, labels, choices, outcome):
    file = write_quiz(tmp_path / "q.csv", labels, choices)
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            read_as(file, columns=COLUMNS)
    else:
        assert [row["label"] for row in read_as(file, columns=COLUMNS)] == outcome
        assert read_as(file, limit=1, columns=COLUMNS)[0]["label"] == outcome[0]


def test_her_columns_come_out_even_under_our_names(tmp_path):
    (tmp_path / "q.csv").write_text("stem,a,b,key,label,context\nWhy?,x,y,B,hard,zoo\n")
    [row] = read_as(tmp_path / "q.csv", columns="context=stem,choices=a+b,label=key")
    assert (row["id"], row["context"], row["label"]) == ("0", "Why?", 1)
    assert (row["source_label"], row["source_context"]) == ("hard", "zoo")


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    header = ["qid", "stem", "a", "b", "c", "d", "key"]
    lines = [
        ["Quiz"],
        [],
        [None, *header],
        [None, 7, "Why?", 0.1 + 0.2, True, date(2020, 1, 2), 3, "a"],
    ]
    file = write_workbook(tmp_path / "q.xlsx", notes=[["Read", "me"]], quiz=lines)
    [row] = read_as(file, columns=COLUMNS)
    assert (row["id"], row["choices"]) == ("7", ["0.3", "TRUE", "2020-01-02", "3"])
    write_workbook(file, first=lines, second=[header, [8, "How?", "x", "y"]])
    with pytest.raises(InputError, match="Name one with --sheet"):
        read_as(file, columns=COLUMNS)
    assert read_as(file, columns=COLUMNS, sheet="second")[0]["id"] == "8"


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    lines = [["stem", "a", "b"], ["Why?", "x", "y"], [None, "v", "w"]]
    file, columns = write_workbook(tmp_path / "q.xlsx", quiz=lines), "context=stem,choices=a+b"
    with pytest.raises(InputError, match="line 3, column stem: the question is blank"):
        read_as(file, columns=columns)
    book = openpyxl.load_workbook(file)
    book["quiz"].merge_cells("A2:A3")
    book.save(file)
    assert [row["context"] for row in read_as(file, columns=columns)] == ["Why?"] * 2


def test_a_json_number_keeps_its_spelling(tmp_path):
    (tmp_path / "q.jsonl").write_text('{"context": "x", "choices": [1.50, 1e3], "weight": 0.5}')
    [row] = read(tmp_path / "q.jsonl")
    assert (row["choices"], row["weight"]) == (["1.50", "1e3"], 0.5)


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv", "a.json", "a.parquet", "folder"])
def test_files_are_read_from_s3(tmp_path, bucket, name):
    write_in_every_format(tmp_path, [{"context": "x", "choices": ["y", "z"]}])
    file = tmp_path / name.replace("folder", "a.tsv")
    (Address(bucket) / name.replace("folder", "folder/a.tsv")).upload(file)
    assert read(f"{bucket}/{name}") == read(file)


@pytest.mark.parametrize(
    "saved",
    [
        SWAG,
        "\ufeff" + SWAG,
        SWAG + "\n,,,,,,,,,\n",
        SWAG.replace("sent1", " Sent1 "),
        "Week 3; sheet 1, final\n,,,\n" + SWAG,
        re.sub("(?<!waves)\n", ",\r\n", SWAG),
        *(re.sub(",(?! twice)", separator, SWAG) for separator in (";", "\t", ", ")),
    ],
    ids=[
        "clean",
        "byte-order mark",
        "empty rows",
        "header case",
        "title",
        "last comma",
        "semicolons",
        "tabs",
        "spaces",
    ],
)
def test_swag_cells_stay_text(tmp_path, saved):
    (tmp_path / "val.csv").write_text(saved, encoding="utf-8")
    first, second = read(tmp_path / "val.csv")
    assert first == {
        "id": "007",
        "row": 0,
        "context": "He waves, twice.",
        "lead_in": "She",
        "choices": ["None", "NA", "1.50", "waves\nback"],
        "label": 3,
        "references": [],
        "video-id": "v1",
        "fold-ind": "3",
    }
    assert (second["context"], second["label"]) == ("A café opens.", None)


def test_every_bad_row_is_named_at_once(tmp_path):
    good = {"id": "a", "context": "x", "choices": ["y", "z"]}
    rows = [good, good, good | {"id": "b", "label": 2}, good | {"id": "c", "choices": ["y"]}]
    with pytest.raises(InputError) as error:
        read(write_rows(tmp_path / "q.jsonl", rows))
    assert "line 2, column id: the id 'a' repeats" in str(error.value)
    assert "line 3, column label: the label '2' is not one of the 2 choices" in str(error.value)
    assert "line 4, column choices: there is one choice" in str(error.value)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.csv", SWAG.encode("utf-16"), "not UTF-8"),
        ("q.jsonl", b'{"question": "x", "choices": ["a", "b"]}\n', "no known layout"),
        ("q.csv", b"id,context\n1,x,y\n", "line 2: there are 3 cells"),
        ("q.csv", b'id,context\n1,"never closed\n', "line 2"),
        ("q.csv", b"id,context,context\n1,x,y\n", "two columns are named 'context'"),
        ("q.csv", b"a,b\n1,2\n", "no known layout"),
        ("q.csv", b"stem,a,b\nWhat helps?,context,noise\nWhy?,x,y\n", "no known layout"),
        ("q.csv", b"id,context\n", "no rows"),
        ("q.jsonl", b'{"context": "x"}\n{"context": \n', "line 2"),
        ("q.jsonl", b'{"context": "x", "n": 1}\n{"context": "y", "n": "b"}\n', "column n"),
        ("q.jsonl", b'{"context": "x", "choices": [["a"], 2]}\n', "must hold text"),
        ("q.jsonl", json.dumps({"context": "x", "choices": [*"x" * 27]}).encode(), "27 choices"),
        ("q.json", b'[{"context": "x"},\n', "line 2"),
        ("q.xlsx", b"PK", "not a whole xlsx"),
        pytest.param(
            "q.jsonl",
            b'{"choices": ["y", "%s"], "context": ""}' % (b"x" * 2**20),
            "line 1, column choices",
            id="huge choice",
        ),
        ("q.jsonl", b'{"context": "x", "meta": {}}\n', "Parquet cannot hold"),
        pytest.param("q.csv", b"context\n" + b"x" * 2**21, "larger than", id="huge cell"),
        ("q.parquet", b"PAR1", "not a whole Parquet file"),
        ("q.docx", b"", "save it as one of"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


@pytest.mark.parametrize("bytes_kept", [0, 2**25], ids=["streamed", "held"])
def test_a_column_that_first_appears_late_is_kept(tmp_path, monkeypatch, bytes_kept):
    monkeypatch.setattr("cage_ray.data.questions._BYTES_KEPT", bytes_kept)
    rows = [{"context": "x"}] * 5000 + [{"context": "y", "note": "late"}]
    table = read(write_rows(tmp_path / "q.jsonl", rows))
    assert (table[0]["note"], table[-1]["note"], table[-1]["id"]) == (None, "late", "5000")


def test_a_folder_is_read_in_name_order_up_to_the_limit(tmp_path):
    for name in "ba":
        write_rows(tmp_path / f"{name}.jsonl", [{"context": f"{name}{n}"} for n in range(2)])
    table = open_questions(str(tmp_path), limit=3).table()
    assert table["context"].to_pylist() == ["a0", "a1", "b0"]


def test_a_users_columns_are_never_overwritten(tmp_path):
    own = {"context": "x", "row": "H", "explanation": "mine", "source_explanation": "also mine"}
    own["due"] = date(2020, 1, 2)
    pq.write_table(pa.Table.from_pylist([own]), tmp_path / "q.parquet")
    table = open_questions(str(tmp_path / "q.parquet")).table()
    table = with_columns(table, {"explanation": ["first"]})
    table = with_columns(table, {"prediction": [1]})
    [row] = with_columns(table, {"explanation": ["second"]}).to_pylist()
    assert (row["row"], row["source_row"], row["due"]) == (0, "H", own["due"])
    assert {name: text for name, text in row.items() if "explanation" in name} == {
        "explanation": "second",
        "source_explanation": "also mine",
        "source_source_explanation": "mine",
    }
    assert "prediction" not in row
