import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pandas
import pytest
from botocore.exceptions import ClientError
from s3fs.errors import translate_boto_error
from tiny import SAMPLE, read, run, settings_for, write_rows

from cage_ray.errors import InputError
from cage_ray.stages.execution import Work
from cage_ray.store.address import Address
from cage_ray.store.manifest import Outcome
from cage_ray.store.model_source import find_model


def test_finished_work_is_reused_and_other_work_refused(store):
    first = run("prepare", "sample:dev", out=f"{store}/a [1]")
    assert run("prepare", "sample:dev", out=f"{store}/a [1]") == first
    with pytest.raises(InputError, match="holds other work: prepare with a different data"):
        run("prepare", "sample:train", out=f"{store}/a [1]")
    assert read(f"{store}/a [1]") == read("sample:dev")


def test_a_folder_with_other_files_is_left_alone(store):
    (Address.parse(store) / "notes/mine.txt").write(b"mine")
    with pytest.raises(InputError, match="holds other files, such as notes"):
        run("prepare", "sample:dev", out=store)
    with pytest.raises(InputError, match="is a file"):
        run("prepare", "sample:dev", out=f"{store}/notes/mine.txt")
    assert list(Address.parse(store).entries()) == ["notes"]


def test_only_the_first_claim_counts(store):
    ours, theirs = (
        Work(settings_for("prepare", "sample:dev", out=store, seed=seed)).folder(Address(store))
        for seed in (0, 1)
    )
    assert ours.claim(precision="bf16") == ours.claim(precision="fp32") == {"precision": "bf16"}
    with pytest.raises(InputError, match="different seed"):
        theirs.claim()
    with pytest.raises(InputError, match="unfinished"):
        read(store)


def test_a_lost_shard_is_noticed_and_made_again(store):
    run("prepare", "sample:dev", out=store)
    shard = Address(store) / "part-000000.parquet"
    content = shard.read()
    shard.write(content[::-1])
    with pytest.raises(InputError, match="has changed since"):
        read(store)
    run("prepare", "sample:dev", out=store)
    assert shard.read() == content
    shard.remove()
    with pytest.raises(InputError, match="missing or cut short"):
        read(store)
    run("prepare", "sample:dev", out=store)
    assert shard.read() == content


def test_of_many_writers_at_once_all_get_the_first(tmp_path):
    file = Address(str(tmp_path)) / "once"
    with ThreadPoolExecutor(8) as pool:
        contents = set(pool.map(file.write_once, [bytes([n]) * 10**6 for n in range(8)]))
    assert contents == {file.read()}
    assert [path.name for path in tmp_path.iterdir()] == ["once"]


@pytest.mark.parametrize("code", ["PreconditionFailed", "ConditionalRequestConflict"])
def test_the_first_writer_wins_however_s3_words_it(bucket, monkeypatch, code):
    reworded = translate_boto_error(ClientError({"Error": {"Code": code}}, "PutObject"))
    file = Address(bucket) / "once"
    file.write_once(b"first")
    monkeypatch.setattr(file.filesystem, "pipe_file", Mock(side_effect=reworded))
    assert file.write_once(b"second") == b"first"
    with pytest.raises(OSError, match=code):
        (Address(bucket) / "absent").write_once(b"lost")


def test_a_model_is_all_from_the_first_job_that_offers_one(store, tmp_path):
    folder = Work(settings_for("prepare", "sample:dev", out=store)).folder(Address(store))
    for job in ("first", "second"):
        (tmp_path / job).mkdir()
        for name in ("weights", "history"):
            (tmp_path / job / name).write_text(job)
        folder.offer_model(tmp_path / job, Outcome(results={"job": job}))
    outcome = folder.accept_model()
    assert outcome.results == {"job": "first"}
    assert [file.read(folder.address) for file in outcome.files] == [b"first"] * 2


def test_a_model_on_s3_is_checked_as_it_is_fetched(tiny_model, bucket):
    for file in tiny_model("llama").iterdir():
        (Address(bucket) / file.name).upload(file)
    model = find_model(bucket)
    (Address(bucket) / "model.safetensors").write(b"other")
    with pytest.raises(InputError, match="has changed since"):
        model.fetch()


def test_a_mistyped_bucket_is_not_created(s3_server):
    for _ in range(2):
        with pytest.raises(InputError, match="bucket 'mistyped' does not exist"):
            run("prepare", "sample:dev", out="s3://mistyped/a")


def test_a_stored_folder_of_format_1_opens():
    rows = read(Path(__file__).parent / "stored" / "format-1")
    assert [(row["id"], row["explanation"]) for row in rows] == [
        ("sample-240", "Dark clouds are heavy with water."),
        ("sample-241", "Sweat cools the body when it works hard."),
    ]


def test_pandas_opens_an_output(tmp_path):
    run("prepare", "sample:dev", out=tmp_path, explanations="references")
    frame = pandas.read_parquet(tmp_path)
    assert list(frame["explanation"]) == [row["references"][0] for row in read("sample:dev")]


def test_shuffling_leaves_no_row_its_own_explanation(tmp_path):
    run("prepare", "sample:dev", out=tmp_path / "a", explanations="references")
    run("prepare", tmp_path / "a", out=tmp_path / "b", explanations="shuffled")
    before, after = ([row["explanation"] for row in read(tmp_path / name)] for name in "ab")
    assert sorted(before) == sorted(after)
    assert all(old != new for old, new in zip(before, after, strict=True))


def test_a_key_follows_content_and_results_only(tiny_model, tmp_path):
    data = write_rows(tmp_path / "a.jsonl", SAMPLE[:3])

    def key(data=data, **changes):
        values = {"model": tiny_model("gpt2"), "out": "x"} | changes
        return Work(settings_for("train-explainer", data, **values)).key

    same = [
        key(),
        key(workers=2, out="y", zero_stage=3, batch_tokens=9, checkpoint_seconds=1),
        key(shutil.copy(data, tmp_path / "moved.jsonl")),
        key(model=shutil.copytree(tiny_model("gpt2"), tmp_path / "moved")),
    ]
    different = [
        key(),
        key(seed=1),
        key(limit=2),
        key(dev=data),
        key(prompt="{context}"),
        key(precision="bf16"),
        key(model=tiny_model("llama")),
        key(write_rows(data, SAMPLE[1:4])),
    ]
    assert len(set(same)) == 1
    assert len(set(different)) == len(different)


def test_an_incomplete_model_is_refused(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model("gpt2"), tmp_path / "model")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(InputError, match="is damaged"):
        find_model(str(folder))
    (folder / "tokenizer.json").unlink()
    with pytest.raises(InputError, match="no tokenizer"):
        find_model(str(folder))
