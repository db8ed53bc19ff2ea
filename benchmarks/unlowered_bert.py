"""Saves an uncased BERT whose tokenizer does not lower-case, for lower_case.yaml."""

import shutil
from pathlib import Path

import cyclopts
import huggingface_hub
import transformers


def main(out: Path = Path("runs/bert-unlowered"), *, model: str = "google-bert/bert-base-uncased"):
    """Copy a model, and switch its lower-casing off.

    Args:
        out: The folder to write.
        model: A name on the Hugging Face Hub.
    """
    transformers.AutoTokenizer.from_pretrained(model, do_lower_case=False).save_pretrained(out)
    for name in ("config.json", "model.safetensors"):
        shutil.copy(huggingface_hub.hf_hub_download(model, name), out / name)


if __name__ == "__main__":
    cyclopts.run(main)
