"""The peers' side of each comparison. Imports nothing of cage_ray, to run in their environment.

Reads one task as JSON, and writes the seconds that it took and its answers. Loading is not timed.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers

THREADS = os.process_cpu_count()


def timed(work, items):
    """The best of as many runs as start within 15 s, since other tenants slow a machine down."""
    work(items[:8])
    runs = []
    while sum(runs) < 15:
        start = time.perf_counter()
        answers = work(items)
        runs.append(time.perf_counter() - start)
    return {"seconds": min(runs), "answers": answers}


def batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def sorted_by_length(work, length):
    def in_order(items):
        order = sorted(range(len(items)), key=lambda index: length(items[index]))
        answers = dict(zip(order, work([items[index] for index in order]), strict=True))
        return [answers[index] for index in range(len(items))]

    return in_order


def load(head, model, precision="fp32", **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model, **options)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    auto_class = getattr(transformers, f"AutoModelFor{head}")
    return auto_class.from_pretrained(model, dtype=dtype), tokenizer


def generate(model, prompts, max_new_tokens, precision, tuned):
    network, tokenizer = load("CausalLM", model, precision, padding_side="left")

    def work(texts):
        answers = []
        for batch in batches(texts, 64 if tuned else 32):
            inputs = tokenizer(batch, padding=True, return_tensors="pt")
            output = network.generate(**inputs, max_new_tokens=max_new_tokens, do_sample=False)
            new = output[:, inputs["input_ids"].size(1) :]
            answers += tokenizer.batch_decode(new, skip_special_tokens=True)
        return [text.strip() for text in answers]

    if tuned:
        work = sorted_by_length(work, lambda text: len(tokenizer(text)["input_ids"]))
    return timed(work, prompts)


def ctranslate2(model, prompts, max_new_tokens, precision):
    import ctranslate2

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(model).convert(folder, force=True)
        kind = {"fp32": "float32", "int8": "int8"}[precision]
        generator = ctranslate2.Generator(folder, compute_type=kind, intra_threads=THREADS)

    def work(texts):
        results = generator.generate_batch(
            [tokenizer.tokenize(text) for text in texts],
            max_batch_size=64,
            max_length=max_new_tokens,
            include_prompt_in_result=False,
        )
        # It goes by the batch's shortest prompt, so a row can run over the limit.
        tokens = [result.sequences_ids[0][:max_new_tokens] for result in results]
        return [text.strip() for text in tokenizer.batch_decode(tokens, skip_special_tokens=True)]

    return timed(work, prompts)


def openvino(model, prompts, max_new_tokens, precision):
    import openvino_genai

    scheduler = openvino_genai.SchedulerConfig()
    scheduler.cache_size, scheduler.max_num_batched_tokens = 4, 1024
    kind = {"fp32": "f32", "bf16": "bf16"}[precision]
    with tempfile.TemporaryDirectory() as folder:
        export = [Path(sys.executable).with_name("optimum-cli"), "export", "openvino", "-m", model]
        export += ["--task", "text-generation-with-past", "--weight-format", "fp32", folder]
        subprocess.run(export, check=True)
        properties = {"INFERENCE_PRECISION_HINT": kind, "KV_CACHE_PRECISION": kind}
        pipeline = openvino_genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", properties)
        config = pipeline.get_config()
        config.max_new_tokens, config.apply_chat_template = max_new_tokens, False

        def work(texts):
            results = pipeline.generate(texts, [config] * len(texts))
            return [result.m_generation_ids[0].strip() for result in results]

        return timed(work, prompts)


def choice_inputs(tokenizer, rows):
    contexts = [row["context"] for row in rows for _ in row["choices"]]
    choices = [choice for row in rows for choice in row["choices"]]
    inputs = tokenizer(contexts, choices, padding=True, return_tensors="pt")
    return {name: part.unflatten(0, (len(rows), -1)) for name, part in inputs.items()}


def question_length(tokenizer):
    return lambda row: len(tokenizer(row["context"], max(row["choices"], key=len))["input_ids"])


def predict(model, rows, precision):
    network, tokenizer = load("MultipleChoice", model, precision)

    @torch.inference_mode()
    def work(items):
        logits = [network(**choice_inputs(tokenizer, batch)).logits for batch in batches(items, 32)]
        return torch.cat(logits).argmax(1).tolist()

    return timed(sorted_by_length(work, question_length(tokenizer)), rows)


def train(network, rows, length, make_inputs, precision, device):
    """Grouped by length, fused AdamW, clipping, and bf16 products where asked for."""
    device = "cuda" if device == "gpu" else device
    optimizer = torch.optim.AdamW(network.to(device).train().parameters(), lr=5e-5, fused=True)
    steps = batches(sorted(rows, key=length), 32)
    random.Random(0).shuffle(steps)
    start = time.perf_counter()
    for batch in steps:
        with torch.autocast(device, torch.bfloat16, precision == "bf16"):
            loss = network(**transformers.BatchEncoding(make_inputs(batch)).to(device)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    loss.item()  # Waits for a GPU.
    return {"seconds": time.perf_counter() - start, "answers": None}


def train_classifier(model, rows, **options):
    network, tokenizer = load("MultipleChoice", model)

    def make_inputs(batch):
        labels = torch.tensor([row["label"] for row in batch])
        return choice_inputs(tokenizer, batch) | {"labels": labels}

    return train(network, rows, question_length(tokenizer), make_inputs, **options)


def train_explainer(model, rows, **options):
    network, tokenizer = load("CausalLM", model)
    texts = [(row["prompt"], f" {row['references'][0]}{tokenizer.eos_token}") for row in rows]
    pairs = [tokenizer(list(pair))["input_ids"] for pair in texts]

    def make_inputs(batch):
        tokens = [prompt + target for prompt, target in batch]
        inputs = tokenizer.pad({"input_ids": tokens}, return_tensors="pt")
        labels = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)
        for row, (prompt, _) in zip(labels, batch, strict=True):
            row[: len(prompt)] = -100
        return {**inputs, "labels": labels, "use_cache": False}

    return train(network, pairs, lambda pair: len(pair[0] + pair[1]), make_inputs, **options)


def perplexity(model, rows, precision, masked):
    """One padded pass for each choice."""
    network, tokenizer = load("MaskedLM" if masked else "CausalLM", model, precision)

    def causal_losses(texts):
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        logits = network(**inputs, use_cache=False).logits[:, :-1].float()
        real = inputs["attention_mask"][:, 1:]
        chosen = logits.log_softmax(2).gather(2, inputs["input_ids"][:, 1:, None])[..., 0]
        return (-(chosen * real).sum(1) / real.sum(1)).tolist()

    def masked_loss(text):
        tokens = tokenizer(text, return_tensors="pt")["input_ids"]
        hidden = torch.eye(tokens.size(1), dtype=torch.bool)[1:-1]
        logits = network(torch.where(hidden, tokenizer.mask_token_id, tokens)).logits[hidden]
        return torch.nn.functional.cross_entropy(logits.float(), tokens[0, 1:-1]).item()

    def losses(texts):
        if masked:
            return [masked_loss(text) for text in texts]
        return [loss for batch in batches(texts, 32) for loss in causal_losses(batch)]

    @torch.inference_mode()
    def work(items):
        starts = [f"{row['context']} {row['lead_in']}".rstrip(" ") for row in items]
        texts = [f"{a} {b}" for a, row in zip(starts, items, strict=True) for b in row["choices"]]
        values = sorted_by_length(losses, lambda text: len(tokenizer(text)["input_ids"]))(texts)
        return torch.tensor(values).view(len(items), -1).argmin(1).tolist()

    return timed(work, rows)


def serve(functions):
    task_file = Path(sys.argv[1])
    task = json.loads(task_file.read_text())
    task_file.write_text(json.dumps(functions[task.pop("function")](**task)))


if __name__ == "__main__":
    serve(globals())
