import csv
import json
import re
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import read, write_rows

from cage_ray.data.questions import open_questions
from cage_ray.data.schema import with_columns
from cage_ray.errors import InputError

SWAG = (
    ",video-id,fold-ind,sent1,sent2,ending0,ending1,ending2,ending3,label\n"
    '007,v1,3,"He waves, twice.",She,None,NA,1.50,"waves\nback",3\n'
    "8,v2,3,A café opens.,It,a,b,c,d,\n"
)

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)


@st.composite
def questions(draw):
    choices = draw(st.lists(texts, min_size=2, max_size=6))
    return {
        "context": draw(texts),
        "lead_in": draw(texts),
        "choices": choices,
        "label": draw(st.none() | st.integers(0, len(choices) - 1)),
        "references": draw(st.lists(texts.filter(str.strip), max_size=3)),
        "note": draw(texts),
    }


@given(rows=st.lists(questions(), min_size=1, max_size=5))
def test_a_table_reads_back_the_same_from_every_format(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("formats")
    rows = [{"id": f"0{number}", **row} for number, row in enumerate(rows)]
    write_rows(folder / "a.jsonl", rows)
    pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet")
    with (folder / "a.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for row in rows:
            writer.writerow(
                row | {name: json.dumps(row[name]) for name in ("choices", "references")}
            )
    expected = [row | {"row": number} for number, row in enumerate(rows)]
    for name in ("a.jsonl", "a.parquet", "a.csv"):
        assert read(folder / name) == expected


@pytest.mark.parametrize(
    "saved",
    [
        SWAG,
        "\ufeff" + SWAG,
        SWAG + "\n,,,,,,,,,\n",
        SWAG.replace("sent1", " Sent1 "),
        *(re.sub(",(?! twice)", separator, SWAG) for separator in (";", "\t", ", ")),
    ],
    ids=["clean", "byte-order mark", "empty rows", "header case", "semicolons", "tabs", "spaces"],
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
    assert "line 2: the id 'a' repeats" in str(error.value)
    assert "line 3: the label 2 is not one of the 2 choices" in str(error.value)
    assert "line 4: there is one choice" in str(error.value)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.csv", SWAG.encode("utf-16"), "not UTF-8"),
        ("q.jsonl", b'{"question": "x", "choices": ["a", "b"]}\n', "no known layout"),
        ("q.csv", b"id,context\n1,x,y\n", "line 2 has 3 cells"),
        ("q.csv", b'id,context\n1,"never closed\n', "line 2"),
        ("q.csv", b"id,context,context\n1,x,y\n", "two columns are named 'context'"),
        ("q.csv", b"a,b\n1,2\n", "no known layout"),
        ("q.csv", b"id,context\n", "no rows"),
        ("q.jsonl", b'{"context": "x"}\n{"context": \n', "line 2"),
        ("q.jsonl", b'{"context": "x", "n": 1}\n{"context": "y", "n": "b"}\n', "column n"),
        ("q.jsonl", b'{"context": "x", "choices": [1.50, 2]}\n', "not text"),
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
