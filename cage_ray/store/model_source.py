"""Where a model's files come from: the Hugging Face Hub, a folder, or a training stage."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock
from safetensors import SafetensorError, safe_open

from cage_ray.errors import InfrastructureError, InputError
from cage_ray.store.address import Address
from cage_ray.store.manifest import (
    changed_since_written,
    digest,
    latest_output,
    read_input_manifest,
)
from cage_ray.terminal import say

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_VOCABULARY = ("tokenizer.json", "vocab.*", "*.model")
_OTHER_FILES = ("*.json", "*.txt", "*.model")


@dataclass(frozen=True)
class ModelSource:
    name: str
    fingerprint: str
    config: dict[str, Any]
    weight_bytes: int
    folder: Address | None
    """None for a Hub model, whose fingerprint is its commit."""
    checksums: dict[str, str]

    def copied_to(self, folder: Address) -> ModelSource:
        source, present = self.fetch(), folder.entries()
        for name in self.checksums.keys() - present.keys():
            (folder / name).upload(source / name)
        return replace(self, folder=folder)

    def fetch(self) -> Path:
        """A folder on this machine that `from_pretrained` opens."""
        if self.folder is None:
            return _fetch_from_hub(self.name, revision=self.fingerprint)
        if self.folder.is_local:
            return Path(self.folder.path)
        cache = platformdirs.user_cache_path("cage-ray") / "models"
        cache.mkdir(parents=True, exist_ok=True)
        target = cache / self.fingerprint
        with FileLock(f"{target}.lock"):
            if not target.exists():
                partial = target.with_suffix(".partial")
                partial.mkdir(exist_ok=True)
                for name, checksum in self.checksums.items():
                    (self.folder / name).download(partial / name)
                    if Address(str(partial / name)).checksum() != checksum:
                        raise changed_since_written(self.folder / name)
                partial.rename(target)
        return target


def find_model(name: str) -> ModelSource:
    folder = latest_output(Address.parse(name))
    on_hub = not folder.entries() and bool(_HUB_NAME.fullmatch(name))
    if on_hub:
        folder = Address(str(_fetch_from_hub(name)))
    manifest = read_input_manifest(folder)
    files = _model_files(folder)
    if lacking := _lacking(files):
        raise InputError(
            f"There is no model at {name}: it has no {lacking}. Give a Hugging Face name, a folder "
            "that save_pretrained wrote, or the --out of a training stage."
        )
    if on_hub:
        checksums = {}
    elif manifest:
        checksums = {file.name: file.sha256 for file in manifest.files if file.name in files}
    else:
        _require_whole_weights(folder, files)
        checksums = {file: (folder / file).checksum() for file in files}
    return ModelSource(
        name=name,
        fingerprint=Path(folder.path).name if on_hub else digest(checksums),
        config=(folder / "config.json").read_json(),
        weight_bytes=max(
            sum(size for file, size in files.items() if fnmatch(file, kind)) for kind in _WEIGHTS
        ),
        folder=None if on_hub else folder,
        checksums=checksums,
    )


def _require_whole_weights(folder: Address, files: dict[str, int]) -> None:
    """A broken copy would otherwise show only when workers load it, and be retried."""
    for name in files:
        if folder.is_local and name.endswith(".safetensors"):
            try:
                safe_open((folder / name).path, "numpy")
            except SafetensorError as error:
                raise InputError(f"{folder / name} is damaged ({error}). Copy it again.") from None


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _model_files(folder: Address) -> dict[str, int]:
    return {
        name: size
        for name, size in folder.entries().items()
        if size is not None and name[0] not in "_." and _matches(name, _WEIGHTS + _OTHER_FILES)
    }


def _lacking(files: dict[str, int]) -> str | None:
    # Without a vocabulary file, transformers makes an empty tokenizer and says nothing.
    needs = {"config.json": ("config.json",), "weights": _WEIGHTS, "tokenizer": _VOCABULARY}
    for need, patterns in needs.items():
        if not any(_matches(name, patterns) for name in files):
            return need
    return None


def _fetch_from_hub(name: str, revision: str | None = None) -> Path:
    """The cached copy comes first: it needs no network, and keeps a stage's key steady."""
    from huggingface_hub import constants, errors, hf_hub_download, snapshot_download

    def snapshot(weights: str, cached: bool) -> Path:
        patterns = {"allow_patterns": [weights, *_OTHER_FILES], "ignore_patterns": ["*/*"]}
        options: dict[str, Any] = {"revision": revision, "local_files_only": cached, **patterns}
        return Path(snapshot_download(name, **options))

    def is_whole(path: Path) -> bool:
        return not _lacking(_model_files(Address(str(path))))

    for weights in _WEIGHTS:
        with suppress(OSError, errors.HFValidationError):
            if is_whole(path := snapshot(weights, cached=True)):
                return path
    try:
        hf_hub_download(name, "config.json", revision=revision)
        say(f"Downloading {name}")
        path = snapshot(_WEIGHTS[0], cached=False)
        return path if is_whole(path) else snapshot(_WEIGHTS[1], cached=False)
    except (OSError, errors.HFValidationError) as error:
        raise _hub_failure(name, error, constants.HF_HUB_OFFLINE) from error


def _hub_failure(name: str, error: Exception, offline: bool) -> Exception:
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    start = f"The model '{name}' is not a folder"
    if "/" in name and Path(name).parent.is_dir():
        return InputError(f"There is no model at {name}. Check the path.")
    if offline:
        return InputError(
            f"{start} or a cached Hugging Face model, and HF_HUB_OFFLINE is set. "
            "Check the name, or unset it."
        )
    if isinstance(error, ValueError) or getattr(response, "status_code", 0) in (401, 403, 404):
        return InputError(
            f"{start}, and Hugging Face has no such model for you. "
            "Check the name; a private model needs HF_TOKEN."
        )
    return InfrastructureError(f"{start}, and Hugging Face could not be reached: {error}")
