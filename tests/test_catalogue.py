import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from tiny import read, run, tally, write_rows

from cage_ray.data import catalogue
from cage_ray.data.downloads import PinnedFile
from cage_ray.errors import InfrastructureError, InputError
from cage_ray.metrics.scores import scores
from cage_ray.store.address import Address

HELLO_BLOB_ID = "ce013625030ba8dba906f756967f9e9ca394464a"  # From `git hash-object`.

needs_public_data = pytest.mark.skipif(
    not os.environ.get("CAGE_RAY_DATA"), reason="set CAGE_RAY_DATA to check the public data sets"
)


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "hello.txt").write_text("hello\n")
    (tmp_path / "other.txt").write_text("tampered\n")
    monkeypatch.setenv("CAGE_RAY_DATA", str(tmp_path / "data"))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_a_missing_file_is_downloaded_once(server, tmp_path):
    file = PinnedFile("set/a.txt", f"{server}/hello.txt", HELLO_BLOB_ID)
    assert file.fetch().read() == b"hello\n"
    (tmp_path / "hello.txt").unlink()
    assert file.fetch() == Address(str(tmp_path / "data/set/a.txt"))


@pytest.mark.parametrize("name", ["other.txt", "absent.txt"])
def test_a_wrong_download_is_not_kept(server, tmp_path, name):
    with pytest.raises(InfrastructureError, match="put the file at"):
        PinnedFile("set/a.txt", f"{server}/{name}", HELLO_BLOB_ID).fetch()
    assert not (tmp_path / "data").exists()


def test_a_changed_file_is_refused_and_left_alone(server):
    file = PinnedFile("a.txt", f"{server}/hello.txt", HELLO_BLOB_ID)
    address = file.fetch()
    address.write(b"edited")
    with pytest.raises(InputError, match="not the published file"):
        file.fetch()
    assert address.read() == b"edited"


def test_every_name_has_pinned_files():
    for name in catalogue.catalogue_names():
        for file in catalogue.find_entry(name).files:
            assert (
                file.is_file() if name.startswith(("sample", "swagex")) else len(file.blob_id) == 40
            )


def test_cos_e_is_joined_by_id(tmp_path):
    choices = [{"label": "A", "text": "x"}, {"label": "B", "text": "y"}]
    questions = [
        {"id": name, "answerKey": "B", "question": {"stem": name, "choices": choices}}
        for name in "pq"
    ]
    human = [{"id": name, "explanation": {"open-ended": name * 2, "selected": ""}} for name in "qp"]
    records = catalogue.read_with_cos_e(
        Address(write_rows(tmp_path / "q.jsonl", questions)),
        Address(write_rows(tmp_path / "e.jsonl", human)),
    )
    rows = read(write_rows(tmp_path / "joined.jsonl", [record.values for record in records]))
    assert [(row["context"], row["references"], row["label"]) for row in rows] == [
        ("p", ["pp"], 1),
        ("q", ["qq"], 1),
    ]


def test_comve_answers_are_joined_by_id(tmp_path):
    (tmp_path / "d.csv").write_text("id,FalseSent,OptionA,OptionB,OptionC\n5,s,a,,c\n6,t,a,b,c\n")
    (tmp_path / "a.csv").write_text("6,A\n5,C\n")
    files = [Address(str(tmp_path / name)) for name in ("d.csv", "a.csv")]
    joined = [record.values for record in catalogue.read_comve("B", *files)]
    rows = read(write_rows(tmp_path / "joined.jsonl", joined))
    assert [(row["choices"][1], row["label"]) for row in rows] == [("", 2), ("b", 0)]


def test_the_samples_splits_share_nothing():
    train, dev = read("sample:train"), read("sample:dev")
    assert len({row["context"] for row in train + dev}) == 300
    assert all(row["references"] and row["written_by"] == "model" for row in train + dev)


@needs_public_data
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        *((f"comve-{subtask}", [10000, 997, 1000]) for subtask in "abc"),
        ("cqa-1.0", [7610, 950, 940]),
        ("cqa-1.11", [9741, 1221, 1140]),
    ],
)
def test_public_data_has_its_published_size(name, sizes):
    assert [len(read(f"{name}:{split}")) for split in ("train", "dev", "test")] == sizes


@needs_public_data
@pytest.mark.parametrize(
    ("change", "official"),
    [
        (str, [16.5345, 17.2340]),
        (str.lower, [15.0250, 15.8143]),
        (lambda text: " ".join(text.split()[:4]), [7.9958, 8.8141]),
    ],
)
def test_comve_bleu_equals_the_official_scorers(change, official):
    for split, expected in zip(("dev", "test"), official, strict=True):
        rows = [row | {"explanation": change(row["context"])} for row in read(f"comve-c:{split}")]
        assert round(scores([tally(rows)])["bleu_comve"], 4) == expected


@needs_public_data
def test_the_gold_answers_score_100_as_a_submission():
    gold = catalogue.find_entry("comve-b:dev").fetch()[1]
    assert run("evaluate", "comve-b:dev", submission=str(gold)).results["accuracy"] == 100


@needs_public_data
def test_the_controls_on_cos_e_have_their_known_scores(tmp_path):
    run("prepare", "cqa-1.0:dev", explanations="references", out=tmp_path)
    controls = run("evaluate", tmp_path, controls=True, lowercase=True).results["controls"]
    found = [round(controls[name]["value"], 1) for name in ("chance", "named_choice", "copy_bleu")]
    assert found == [33.3, 72.4, 12.5]
