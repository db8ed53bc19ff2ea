"""Opening a model and its tokenizer from a folder, and saving them again."""

from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.activations import NewGELUActivation

from cage_ray.models import kinds
from cage_ray.models.dropout import Dropout
from cage_ray.models.hardware import Compute
from cage_ray.models.linear import speed_up_layers
from cage_ray.models.packing import ATTENTION


def load_tokenizer(folder: Path) -> Any:
    return transformers.AutoTokenizer.from_pretrained(folder)


def tokenize(tokenizer: Any, texts: list[str], special: bool = False) -> list[list[int]]:
    """Text such as `[SEP]` stays text. `special` adds the tokens that the model expects."""
    if not texts:
        return []
    encoded = tokenizer(
        texts,
        add_special_tokens=special,
        split_special_tokens=True,
        return_attention_mask=False,
        verbose=False,
    )
    return encoded["input_ids"]


def is_packed(model: Any) -> bool:
    return model.config._attn_implementation == ATTENTION


def load_model(folder: Path, head: str, dropout: float | None = None, **overrides: Any) -> Any:
    """`head` completes the name of a transformers class, as in AutoModelFor`CausalLM`."""
    config = transformers.AutoConfig.from_pretrained(folder, **overrides)
    settings = config.to_dict()
    if dropout is not None:
        for name, value in settings.items():
            if ("dropout" in name or "pdrop" in name) and type(value) in (int, float):
                setattr(config, name, dropout)
    model = getattr(transformers, f"AutoModelFor{head}").from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        attn_implementation=ATTENTION if kinds.can_pack(settings) else None,
        # Else training on a GPU downloads code from the Hub, and fails where it cannot.
        use_kernels=False,
        # A classifier may start from one with another layout, whose head has another shape.
        ignore_mismatched_sizes=head in ("MultipleChoice", "TokenClassification"),
    )
    for name, module in list(model.named_modules()):
        if isinstance(module, NewGELUActivation):  # The same function, in one pass for eight.
            model.set_submodule(name, torch.nn.GELU(approximate="tanh"))
        elif type(module) is torch.nn.Dropout:
            model.set_submodule(name, Dropout(module.p).eval())
    return model


def load_for_inference(folder: Path, head: str, compute: Compute) -> Any:
    model = load_model(folder, head).requires_grad_(False)
    if not is_packed(model):
        return model.to(compute.device, compute.dtype)
    speed_up_layers(model.to(compute.device), compute)
    return model


def save(model: Any, tokenizer: Any, memory: dict[str, Any], folder: Path) -> None:
    setattr(model.config, kinds.MEMORY, memory)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
