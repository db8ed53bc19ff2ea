"""The record of a finished stage, and the hash that names its work."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from cage_ray.errors import InputError
from cage_ray.store.address import TRANSFERS, Address

FORMAT_VERSION = 1
MANIFEST = "_manifest.json"
CLAIM = "_claim.json"
HISTORY = "_history.json"
EXAMPLES = "examples.json"
RESULTS = "results.json"
RECIPE_MARKER = "_recipe.json"

_LIBRARIES = ("cage-ray", "deepspeed", "pyarrow", "ray", "sacrebleu", "torch", "transformers")


def digest(value: Any) -> str:
    """A short hash of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


class StoredFile(BaseModel):
    name: str
    size: int
    sha256: str
    rows: int | None = None

    @classmethod
    def of(cls, name: str, content: bytes, rows: int | None = None) -> StoredFile:
        checksum = hashlib.sha256(content).hexdigest()
        return cls(name=name, size=len(content), sha256=checksum, rows=rows)

    @classmethod
    def write(
        cls, folder: Address, name: str, content: bytes, rows: int | None = None
    ) -> StoredFile:
        """Describes another job's file, if that came first."""
        return cls.of(name, (folder / name).write_once(content), rows)

    @classmethod
    def upload(cls, folder: Address, source: Path) -> StoredFile:
        (folder / source.name).upload(source)
        checksum = Address(str(source)).checksum()
        return cls(name=source.name, size=source.stat().st_size, sha256=checksum)

    def read(self, folder: Address) -> bytes:
        content = (folder / self.name).read()
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise changed_since_written(folder / self.name)
        return content


def changed_since_written(file: Address) -> InputError:
    return InputError(
        f"{file} has changed since it was written. "
        "Delete it, and run the command that wrote it again."
    )


class Outcome(BaseModel):
    """What a stage made."""

    files: list[StoredFile] = []
    results: dict[str, Any] = {}
    precision: str | None = None
    hardware: dict[str, Any] = {}


class Manifest(Outcome):
    format_version: int = FORMAT_VERSION
    stage: str
    key: str
    settings: dict[str, Any]
    inputs: dict[str, str]
    versions: dict[str, str]
    started: str
    seconds: float

    @property
    def fingerprint(self) -> str:
        return digest({file.name: file.sha256 for file in self.files})

    def missing_files(self, folder: Address) -> list[str]:
        sizes = folder.entries()
        return [file.name for file in self.files if sizes.get(file.name) != file.size]

    def damaged_files(self, folder: Address, weights_too: bool = False) -> list[str]:
        """Weights go by their size unless asked for: every resume would download them all."""
        missing = self.missing_files(folder)
        files = [
            file
            for file in self.files
            if file.name not in missing and (weights_too or not file.name.endswith(".safetensors"))
        ]
        with ThreadPoolExecutor(TRANSFERS) as pool:
            found = pool.map(Address.checksum, [folder / file.name for file in files])
            pairs = zip(files, found, strict=True)
            return missing + [file.name for file, checksum in pairs if checksum != file.sha256]


def read_manifest(folder: Address) -> Manifest | None:
    record = (folder / MANIFEST).read_json()
    if record is None:
        return None
    if record.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{folder} is in format {record.get('format_version')}, and this cage-ray reads "
            f"format {FORMAT_VERSION}. Upgrade cage-ray."
        )
    return Manifest.model_validate(record)


def read_input_manifest(folder: Address) -> Manifest | None:
    """None if no stage wrote this folder. Half of a stage's output is never an input."""
    manifest = read_manifest(folder)
    if manifest is None and (folder / CLAIM).is_file():
        raise InputError(f"{folder} is unfinished. Run the command that writes it again.")
    if manifest and (missing := manifest.missing_files(folder)):
        raise InputError(
            f"{folder / missing[0]} is missing or cut short. Run the command that wrote it again."
        )
    return manifest


def latest_output(folder: Address) -> Address:
    """A recipe's OUT/STAGE stands for the work that its latest run used."""
    out, holds_files = folder.follow(".."), any(folder.entries().values())
    if holds_files or out.path == "." or not (out / RECIPE_MARKER).is_file():
        return folder
    stage = ((out / RESULTS).read_json() or {}).get("stages", {}).get(folder.path_from(out))
    return out.follow(stage["out"]) if stage else folder
