"""A file or folder on disk or on S3."""

import hashlib
import json
import uuid
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any, TextIO

import fsspec

from cage_ray.errors import InputError

_S3 = "s3://"


@dataclass(frozen=True)
class Address:
    uri: str

    @classmethod
    def parse(cls, text: str) -> "Address":
        if text.startswith(_S3):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise InputError(f"Cannot use {text}: give a path on disk or an s3:// address.")
        # Absolute, because workers run in another directory.
        return cls(str(Path(text).expanduser().absolute()))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Address":
        return Address(f"{self.uri}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith(_S3)

    @property
    def path(self) -> str:
        return self.uri.removeprefix(_S3)

    @property
    def filesystem(self) -> fsspec.AbstractFileSystem:
        if self.is_local:
            return fsspec.filesystem("file", auto_mkdir=True)
        # Other processes write here too, so a cached listing would go stale.
        return fsspec.filesystem("s3", use_listings_cache=False)

    def is_file(self) -> bool:
        return self.filesystem.isfile(self.path)

    def entries(self) -> dict[str, int | None]:
        """The size of each file directly in this folder; None for a folder in it."""
        if self.is_local:
            # A model cache is made of links, whose own size is of no use.
            paths = Path(self.path).iterdir() if Path(self.path).is_dir() else ()
            return {path.name: path.stat().st_size if path.is_file() else None for path in paths}
        try:
            listing = self.filesystem.ls(self.path, detail=True)
        except FileNotFoundError:
            return {}
        return {
            name: entry["size"] if entry["type"] == "file" else None
            for entry in listing
            if (name := entry["name"][len(self.path) + 1 :])
        }

    def require_bucket(self) -> None:
        """Left alone, s3fs would create a mistyped bucket."""
        if self.is_local:
            return
        bucket = self.path.partition("/")[0]
        try:
            self.filesystem.call_s3("head_bucket", Bucket=bucket)
        except FileNotFoundError:
            raise InputError(
                f"The bucket '{bucket}' does not exist. Check its name, or create it."
            ) from None

    def open(self) -> BufferedIOBase:
        return self.filesystem.open(self.path, "rb")

    def open_text(self) -> TextIO:
        return self.filesystem.open(self.path, "r", encoding="utf-8-sig", newline="")

    def read(self) -> bytes:
        return self.filesystem.cat_file(self.path)

    def read_json(self) -> Any:
        """The file's value, or None if there is no such file."""
        try:
            return json.loads(self.read())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError as error:
            raise InputError(f"{self} is not valid JSON ({error}). Restore it.") from None

    def write(self, content: bytes) -> None:
        """Readers see all of the content or none of it."""
        if not self.is_local:
            self.filesystem.pipe_file(self.path, content)
            return
        partial = Path(self.path).with_name(f".partial-{uuid.uuid4().hex}")
        self.filesystem.pipe_file(str(partial), content)
        partial.replace(self.path)

    def write_json(self, value: Any) -> None:
        self.write(_to_json(value))

    def write_json_if_absent(self, value: Any) -> None:
        with suppress(FileExistsError), self.filesystem.open(self.path, "xb") as file:
            file.write(_to_json(value))

    def upload(self, source: Path) -> None:
        self.filesystem.put_file(str(source), self.path)

    def download(self, target: Path) -> None:
        self.filesystem.get_file(self.path, str(target))

    def remove_folder(self) -> None:
        if self.is_local:
            with suppress(FileNotFoundError):
                self.filesystem.rm(self.path, recursive=True)
        else:
            # s3fs's own recursive removal would read brackets in the path as a pattern.
            for path in self.filesystem.find(self.path):
                self.filesystem.rm_file(path)

    def checksum(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def _to_json(value: Any) -> bytes:
    return json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n"
