"""What a model is, judged from its config.json alone."""

from collections.abc import Mapping
from typing import Any

Config = Mapping[str, Any]

MEMORY = "cage_ray"
"""The config's entry for the templates and layout that a model was trained with."""

# These use transformers' attention interface plainly, and do not rescale their logits.
_PACKED_DECODERS = {"gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3"}
_PACKED_ENCODERS = {"bert", "roberta", "xlm-roberta"}
_POSITIONS_AFTER_PADDING = {"camembert", "longformer", "mpnet", "roberta", "xlm-roberta"}


def _listed(config: Config, mapping: str) -> bool:
    from transformers.models.auto import modeling_auto

    return config.get("model_type") in getattr(modeling_auto, f"MODEL_FOR_{mapping}_MAPPING_NAMES")


def is_causal(config: Config) -> bool:
    if config.get("model_type") in _PACKED_DECODERS:
        return True
    # Encoders and translation models have a causal class too, which their weights do not fit.
    encodes = config.get("is_encoder_decoder") or _listed(config, "MASKED_LM")
    return _listed(config, "CAUSAL_LM") and (config.get("is_decoder") or not encodes)


def is_encoder(config: Config) -> bool:
    return config.get("model_type") in _PACKED_ENCODERS or _listed(config, "MULTIPLE_CHOICE")


def is_masked(config: Config) -> bool:
    """A classifier's folder has an encoder too, but has lost the head that predicts words."""
    return was_saved_as(config, "ForMaskedLM", "ForPreTraining")


def was_saved_as(config: Config, *heads: str) -> bool:
    return any(name.endswith(heads) for name in config.get("architectures") or ())


def trained_layout(config: Config) -> str | None:
    """None unless the model has been trained to pick a choice."""
    elsewhere = "separate" if was_saved_as(config, "ForMultipleChoice") else None
    return config.get(MEMORY, {}).get("layout", elsewhere)


def can_pack(config: Config) -> bool:
    """Whether the model can run on sequences laid end to end, with no padding."""
    if config.get("sliding_window") and config.get("use_sliding_window", True):
        return False
    return config.get("model_type") in _PACKED_DECODERS | _PACKED_ENCODERS


def first_position(config: Config) -> int:
    after_padding = config.get("model_type") in _POSITIONS_AFTER_PADDING
    return config.get("pad_token_id", 1) + 1 if after_padding else 0


def window(config: Config) -> int:
    """The most tokens that the model takes."""
    positions = config.get("max_position_embeddings") or config.get("n_positions") or 2**31
    return positions - first_position(config)
