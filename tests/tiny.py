"""Tiny models with random weights, and small helpers for the tests."""

import json
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from cage_ray.data.sources import open_questions
from cage_ray.metrics.tally import Tally
from cage_ray.stages.execution import run_stage
from cage_ray.stages.settings import STAGES, parse_settings

SAMPLE = open_questions("sample:train").table().to_pylist()
WINDOW = 128

_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_SIZES |= {"max_position_embeddings": WINDOW, "initializer_range": 0.3}
_GROUPED = {"num_key_value_heads": 2, "intermediate_size": 64}
DECODERS = {
    "gpt2": {},
    "llama": _GROUPED,
    "mistral": _GROUPED | {"sliding_window": None},
    "qwen2": _GROUPED,
    "qwen3": _GROUPED | {"head_dim": 16},
    "gpt_neox": {"intermediate_size": 64},
    # These three take the plain path.
    "openai-gpt": {},
    "gemma2": _GROUPED | {"head_dim": 8, "sliding_window": 8},
    "bloom": {},
}
ENCODERS = {
    "bert": {"intermediate_size": 64},
    "roberta": {"intermediate_size": 64, "type_vocab_size": 1},
    "xlm-roberta": {"intermediate_size": 64, "type_vocab_size": 1},
    # These two take the padded path.
    "distilbert": {"hidden_dim": 64},
    "electra": {"intermediate_size": 64, "embedding_size": 16},
}


def _tokenizer(kind):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = ["<|endoftext|>"] if kind in DECODERS else ["[CLS]", "[PAD]", "[SEP]", "[MASK]"]
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=[] if kind == "openai-gpt" else special,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([row["context"] for row in SAMPLE], trainer)
    options = {} if kind == "openai-gpt" else {"eos_token": special[0]}
    if kind in ENCODERS:
        typed = kind in ("bert", "electra")
        tokenizer.post_processor = processors.TemplateProcessing(
            single="[CLS] $A [SEP]",
            pair="[CLS] $A [SEP] $B:1 [SEP]:1" if typed else "[CLS] $A [SEP] [SEP] $B [SEP]",
            special_tokens=[("[CLS]", 0), ("[SEP]", 2)],
        )
        names = ("cls_token", "pad_token", "sep_token", "mask_token")
        options = dict(zip(names, special, strict=True))
        options["model_input_names"] = ["input_ids", "attention_mask"] + ["token_type_ids"] * typed
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **options)


def make_model(kind, folder, stops=True):
    torch.manual_seed(0)
    tokenizer = _tokenizer(kind)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(tokenizer),
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        **_SIZES | (DECODERS | ENCODERS)[kind],
    )
    if kind in ENCODERS:
        model = transformers.AutoModelForMaskedLM.from_config(config)
    else:
        model = transformers.AutoModelForCausalLM.from_config(config)
        if tokenizer.eos_token and stops:
            # Many end tokens, so that rows of random text finish at different times.
            model.generation_config.eos_token_id = list(range(0, len(tokenizer), 10))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def generate_alone(folder, prompts, max_new_tokens):
    """The reference: transformers' `generate`, on one prompt at a time."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ends = torch.tensor(model.generation_config.eos_token_id or 0)
    texts = []
    for prompt in prompts:
        ids = torch.tensor([tokenizer(prompt)["input_ids"]])
        output = model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=max_new_tokens, do_sample=False
        )
        new = output[0, ids.size(1) :]
        if model.generation_config.eos_token_id is not None and torch.isin(new[-1], ends):
            new = new[:-1]
        texts.append(tokenizer.decode(new, skip_special_tokens=True).strip())
    return texts


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def settings_for(stage, data, **values):
    texts = {name: str(v) if isinstance(v, Path) else v for name, v in values.items()}
    return parse_settings(
        STAGES[stage], {"data": [*map(str, data)] if isinstance(data, list) else str(data), **texts}
    )


def tally(rows, lowercase=False, with_controls=False):
    blank = {"context": "", "choices": ["x", "y"], "label": None, "references": []}
    whole = [blank | {"id": str(number)} | row for number, row in enumerate(rows)]
    return Tally.of(whole, lowercase, with_controls)


def run(stage, data, **values):
    return run_stage(settings_for(stage, data, **values))


def read(data):
    return open_questions(str(data)).table().to_pylist()


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
