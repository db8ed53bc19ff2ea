"""Checks cage_ray.models against transformers on a GPU, for equal text and for speed.

Weights are random, and neither Ray nor a download is needed. Exits with 1 if fp32 differs.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers

from cage_ray.models.decoding import PackedDecoder, Request
from cage_ray.models.hardware import Compute
from cage_ray.models.loading import load_for_inference

NEW_TOKENS = 20
# Larger weights than the default, or the likeliest tokens would be nearly tied.
COMMON = {"initializer_range": 0.1, "bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
CONFIGS = {
    "GPT-2": transformers.GPT2Config(**COMMON),
    "Llama": transformers.LlamaConfig(
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=12,
        num_attention_heads=9,
        num_key_value_heads=3,
        **COMMON,
    ),
}


def with_generate(folder, compute):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=compute.dtype)
    model.to(compute.device)

    def work(prompts):
        texts = []
        for start in range(0, len(prompts), 1024):
            batch = prompts[start : start + 1024]
            width = max(map(len, batch))
            padded = [[0] * (width - len(prompt)) + prompt for prompt in batch]
            tokens = torch.tensor(padded, device=compute.device)
            output = model.generate(tokens, attention_mask=tokens > 0, max_new_tokens=NEW_TOKENS)
            texts += output[:, width:].tolist()
        return texts

    return work


def with_cage_ray(folder, compute):
    model = load_for_inference(Path(folder), "CausalLM", compute)
    decoder = PackedDecoder(model, compute, set(), NEW_TOKENS, None)

    def work(prompts):
        requests = [Request(prompt, []) for prompt in prompts]
        decoder.complete(requests, lambda rows: None)
        return [request.tokens for request in requests]

    return work


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=4096)
    options = parser.parse_args()
    draw = random.Random(0)
    lengths = sorted(draw.randint(30, 110) for _ in range(options.rows))
    prompts = [draw.choices(range(1, 30000), k=length) for length in lengths]
    agreed = True
    print(
        "| Model | Code | Precision | Rows a second | Same as fp32 generate |\n" + "|---" * 5 + "|"
    )
    for name, config in CONFIGS.items():
        with tempfile.TemporaryDirectory() as folder:
            torch.manual_seed(0)
            transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
            expected = None
            for precision in ("fp32", "bf16"):
                for code, build in [("generate", with_generate), ("cage_ray", with_cage_ray)]:
                    work = build(folder, Compute(options.device, precision))
                    work(prompts[:: max(1, options.rows // 4)])
                    start = time.perf_counter()
                    texts = work(prompts)
                    rate = len(prompts) / (time.perf_counter() - start)
                    expected = expected or texts
                    same = sum(a == b for a, b in zip(texts, expected, strict=True)) / len(texts)
                    print(f"| {name} | {code} | {precision} | {rate:.1f} | {same:.1%} |")
                    agreed &= precision == "bf16" or same >= 0.99  # The rest may be ties.
    sys.exit(not agreed)


if __name__ == "__main__":
    main()
