"""explain and evaluate, through Ray Data."""

import random
from unittest.mock import patch

import pandas
import pytest
from tiny import SAMPLE, generate_alone, read, run, write_rows

from cage_ray.store.folder import StageFolder

pytestmark = pytest.mark.usefixtures("ray_cluster")

ROWS = [{name: value for name, value in row.items() if name != "row"} for row in SAMPLE[:30]]
EXACT = {"prompt": "{context}", "precision": "fp32", "max_new_tokens": 8}


def test_text_is_generates_whatever_the_workers_order_and_answers(tiny_model, tmp_path):
    model = tiny_model("gpt2")
    texts = generate_alone(model, [row["context"] for row in ROWS], 8)
    expected = {row["id"]: text for row, text in zip(ROWS, texts, strict=True)}
    blind = [row | {"label": None, "references": []} for row in random.Random(0).sample(ROWS, 30)]
    for name, rows, spread in [
        ("one", ROWS, {"workers": 1}),
        ("two", blind, {"workers": 2, "shard_rows": 7, "batch_tokens": 64}),
    ]:
        data = write_rows(tmp_path / f"{name}.jsonl", rows)
        manifest = run("explain", data, model=model, out=tmp_path / name, **EXACT, **spread)
        frame = pandas.read_parquet(tmp_path / name)
        assert manifest.hardware["workers"] == spread["workers"]
        assert list(frame["id"]) == [row["id"] for row in rows]
        assert dict(zip(frame["id"], frame["explanation"], strict=True)) == expected
    assert run("evaluate", tmp_path / "one").results["perplexity"] > 1
    results = run("evaluate", tmp_path / "two").results
    assert [results[name] for name in ("rows", "accuracy", "bleu", "perplexity")] == [30] + [
        None
    ] * 3


def test_a_resume_redoes_only_what_is_not_whole(tiny_model, tmp_path):
    values = {"model": tiny_model("gpt2"), "out": tmp_path, "limit": 50, **EXACT}
    with patch.object(StageFolder, "commit"):
        run("explain", "sample:train", shard_rows=10, **values)
    shards = {path: path.read_bytes() for path in sorted(tmp_path.glob("*.parquet"))}
    cut, lost, flipped, swapped, whole = shards
    cut.write_bytes(shards[cut][:100])
    lost.unlink()
    flipped.write_bytes(shards[flipped][:400] + bytes(8) + shards[flipped][408:])
    swapped.write_bytes(shards[whole])
    assert run("explain", "sample:train", shard_rows=3, **values).results["shards_resumed"] == 1
    assert {path: path.read_bytes() for path in tmp_path.glob("*.parquet")} == shards
    assert not (tmp_path / "_scratch").exists()
    assert len(read(tmp_path)) == 50


def test_bleu_is_of_the_corpus_and_not_a_mean_over_blocks(tmp_path):
    right = {"context": "x", "explanation": "a b c d", "references": ["a b c d"]}
    rows = [right] * 3000 + [right | {"explanation": "w x y z"}] * 6000
    data = write_rows(tmp_path / "q.jsonl", rows)
    with patch("cage_ray.stages.evaluate._ROWS_WORTH_RAY", 0):
        results = run("evaluate", data, controls=True).results
    assert results == run("evaluate", data, controls=True).results
    assert results["rows"] == 9000
    assert [results["bleu"], results["bleu_comve"]] == pytest.approx([100 / 3] * 2)


def test_drawn_explanations_are_cut_and_one_is_chosen(tiny_model, tmp_path):
    data = write_rows(tmp_path / "q.jsonl", [row | {"candidates": "hers"} for row in ROWS])
    values = {"temperature": 1, "samples": 4, "limit": 10}
    values |= {"first_sentence": True, "max_words": 2, "out": tmp_path / "out"}
    results = run("explain", data, model=tiny_model("gpt2"), **EXACT, **values).results
    assert results["rows_in_all"] == 30
    for row in read(tmp_path / "out"):
        assert (row["prompt"], row["source_candidates"]) == (row["context"], "hers")
        assert len(set(row["candidates"])) > 1
        assert row["explanation"] in row["candidates"]
        assert all(len(text.split()) <= 2 and ". " not in text for text in row["candidates"])
