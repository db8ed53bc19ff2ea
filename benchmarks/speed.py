"""cage_ray against its peers on this machine's CPU, side by side. See docs/performance.md."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal

import cyclopts
import transformers
from ours import export_classifier

from cage_ray.data.sources import open_questions
from cage_ray.data.templates import Template
from cage_ray.models.hardware import describe
from cage_ray.runtime.placement import MEMORY_TUNING
from cage_ray.stages.prompts import WITH_CHOICES
from cage_ray.store.model_source import find_model

PROCESSOR, NATIVE_BF16 = describe(gpu=False)
BEST = "bf16" if NATIVE_BF16 else "fp32"
GPT2, BERT = "openai-community/gpt2", "google-bert/bert-base-uncased"
ROBERTA = "FacebookAI/roberta-base"


def sample(data, count):
    rows = random.Random(0).sample(open_questions(data).table().to_pylist(), count)
    return [row | {"prompt": Template(WITH_CHOICES).render(row)} for row in rows]


def folder_of(model):
    return str(find_model(model).fetch())


def measure(side, function, python=sys.executable, **task):
    """Each contender has a process of its own. Ours starts as a worker's does."""
    environment = os.environ | (MEMORY_TUNING if side == "ours" else {})
    with tempfile.NamedTemporaryFile("w+") as file:
        json.dump(task | {"function": function}, file)
        file.flush()
        command = [python, Path(__file__).with_name(f"{side}.py"), file.name]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(Path(file.name).read_text())


def compare(title, rows, contenders, /, **shared):
    """The first contender is the one that the others' speed and answers are held against."""
    print(f"\n| {title}, {rows} rows | Rows a second | Ratio | Same answers |\n|---|---|---|---|")
    first = None
    for name, (side, function, task) in contenders.items():
        result = measure(side, function, **shared | task)
        first = first or result
        same = ""
        if result["answers"] and task.get("layout") != "shared":
            pairs = zip(first["answers"], result["answers"], strict=True)
            same = f"{sum(ours == theirs for ours, theirs in pairs) / rows:.1%}"
        rate, ratio = rows / result["seconds"], first["seconds"] / result["seconds"]
        print(f"| {name} | {rate:.1f} | {ratio:.2f} | {same} |", flush=True)


def generation(explainer, data, rows, peers):
    contenders = {
        "transformers, fp32, batch 32": ("peers", "generate", {"tuned": False}),
        f"transformers, {BEST}, sorted, batch 64": (
            "peers",
            "generate",
            {"tuned": True, "precision": BEST},
        ),
    }
    if peers:
        for name, precisions in [("CTranslate2", ["fp32", "int8"]), ("OpenVINO", {"fp32", BEST})]:
            for precision in precisions:
                task = {"python": peers, "precision": precision}
                contenders[f"{name}, {precision}"] = "peers", name.lower(), task
    for precision in ("fp32", "bf16"):
        contenders[f"cage_ray, {precision}"] = "ours", "generate", {"precision": precision}
    for name in data:
        prompts = [row["prompt"] for row in sample(name, rows)]
        task = {"model": folder_of(explainer), "prompts": prompts, "max_new_tokens": 20}
        compare(f"Explaining {name}", rows, contenders, precision="fp32", **task)


def both_sides(function, **layouts):
    ours = {f"cage_ray, {name}": ("ours", function, task) for name, task in layouts.items()}
    return {"transformers": ("peers", function, {})} | (
        ours or {"cage_ray": ("ours", function, {})}
    )


def training(rows, device="cpu"):
    shared = {"device": device, "precision": "bf16" if device == "gpu" else BEST}
    layouts = {layout: {"layout": layout} for layout in ("separate", "shared")}
    for title, contenders, model, data in [
        ("RoBERTa-base on CQA v1.11", both_sides("train_classifier", **layouts), ROBERTA, "1.11"),
        ("GPT-2 on CQA v1.0", both_sides("train_explainer"), GPT2, "1.0"),
    ]:
        task = {"model": folder_of(model), "rows": sample(f"cqa-{data}:train", rows)}
        compare(f"Training {title}", rows, contenders, **shared | task)


def prediction(rows):
    task = {"rows": sample("cqa-1.11:dev", rows), "precision": BEST}
    with tempfile.TemporaryDirectory() as folder:
        layouts = {
            name: {"layout": name, "model": f"{folder}/{name}"} for name in ("separate", "shared")
        }
        for layout in layouts.values():
            export_classifier(folder_of(ROBERTA), layout["layout"], layout["model"])
        title, contenders = "Predicting CQA v1.11, RoBERTa-base", both_sides("predict", **layouts)
        compare(title, rows, contenders, model=f"{folder}/separate", **task)
    for name, model, count in [("GPT-2", GPT2, rows), ("BERT", BERT, rows // 8)]:
        task = {"model": folder_of(model), "rows": sample("comve-b:dev", count), "precision": BEST}
        title = f"Perplexity of ComVE B, {name}"
        compare(title, count, both_sides("perplexity"), masked=model == BERT, **task)


def main(
    *,
    explainer: str = GPT2,
    data: tuple[str, ...] = ("swag:val", "cqa-1.0:dev"),
    rows: int = 256,
    peers: str | None = None,
    only: Literal["generation", "training", "prediction", "gpu-training"] | None = None,
):
    """Print the tables.

    Args:
        explainer: The model that generates.
        data: What it explains. May be repeated.
        rows: Rows in each comparison, drawn with a fixed seed.
        peers: The python of an environment with benchmarks/peers.txt installed.
        only: One kind of table. gpu-training is never run without it.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"{PROCESSOR}, {os.process_cpu_count()} cores, native bf16: {NATIVE_BF16}")
    if only in (None, "generation"):
        generation(explainer, data, rows, peers)
    if only in (None, "training"):
        training(rows)
    if only in (None, "prediction"):
        prediction(rows)
    if only == "gpu-training":
        training(rows, "gpu")


if __name__ == "__main__":
    cyclopts.run(main)
