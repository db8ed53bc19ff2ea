"""Times whole commands, start-up included, and their peak memory. See docs/performance.md."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cyclopts
import psutil

from cage_ray.data.sources import open_questions


def command(*arguments):
    """Its seconds, and its largest process in GiB."""
    start, peak = time.perf_counter(), 0
    line = [sys.executable, "-m", "cage_ray", *map(str, arguments)]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            parent = psutil.Process(process.pid)
            family = [parent, *parent.children(recursive=True)]
            peak = max(peak, *(member.memory_info().rss for member in family))
            process.wait(3)
    if process.returncode:
        sys.exit(f"Failed: {line}")
    return time.perf_counter() - start, peak / 2**30


def synthetic(path, count, choices=3, sentences=1, **extra_columns):
    """Distinct questions, made by recombining CommonsenseQA's questions and choices."""
    source, draw = open_questions("cqa-1.0:train").table().to_pylist(), random.Random(0)
    with path.open("w") as file:
        for number in range(count):
            row = draw.choice(source)
            question = {
                "id": number,
                "context": " ".join(draw.choice(source)["context"] for _ in range(sentences)),
                "choices": [draw.choice(draw.choice(source)["choices"]) for _ in range(choices)],
                "label": draw.randrange(choices),
            }
            question |= {name: make(row) for name, make in extra_columns.items()}
            print(json.dumps(question), file=file)
    return path


def show(name, seconds, memory, note=""):
    print(f"| {name} | {seconds:.1f} | {memory:.1f} | {note} |", flush=True)


def time_explain(name, count, model, **shape):
    with tempfile.TemporaryDirectory() as scratch:
        data, out = synthetic(Path(scratch, "rows.jsonl"), count, **shape), Path(scratch, "out")
        flags = "--model", model, "--max-new-tokens", 20, "--out", out
        seconds, memory = command("explain", data, *flags)
        manifest = json.loads((out / "_manifest.json").read_text())
    results, workers = manifest["results"], manifest["hardware"]["workers"]
    rate = count * workers / results["model_seconds"]
    outside = 1 - results["model_cpu_seconds"] / (seconds * psutil.cpu_count())
    note = f"{rate:.1f}; {outside:.1%} of core time outside the model"
    show(f"explain, {count:,} rows{name}", seconds, memory, note)


def main(*, explainer: str = "openai-community/gpt2"):
    """Print the table.

    Args:
        explainer: The model that generates.
    """
    print("| Command | Seconds | Largest process, GiB | Rows a second once started |")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        explain = partial(time_explain, model=explainer)
        explain("", 20)
        with patch.dict(os.environ, RAY_OVERRIDE_RESOURCES='{"CPU": 1}'):
            explain(", one one-core actor", 512)
        explain("", 512)
        explain(", 8 choices", 256, choices=8)
        explain(", 30 sentences of context", 32, sentences=30)
        explain(", SmolLM2-135M", 256, model="HuggingFaceTB/SmolLM2-135M")
        explain("", 20_000)

        few = synthetic(folder / "few.jsonl", 20, 8, references=lambda row: row["references"])
        for stage, flags in [
            ("train-explainer", []),
            ("train-classifier", []),
            ("predict", ["--model", folder / "train-classifier"]),
        ]:
            measured = command(stage, few, *flags, "--out", folder / stage)
            show(f"{stage}, 20 rows of 8 choices", *measured)

        for name in ("run quickstart", "run quickstart, with nothing left to do"):
            show(name, *command("run", "quickstart", "--out", folder / "quickstart"))


if __name__ == "__main__":
    cyclopts.run(main)
