"""A file or folder on disk or on S3. Readers see all of a file's content, or no file."""

import hashlib
import json
import posixpath
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any, TextIO

import fsspec

from cage_ray.errors import InputError
from cage_ray.store.s3 import connect_to

_S3 = "s3://"
TRANSFERS = 8
"""How many files to work on at once, since S3 is slow to answer each."""


@dataclass(frozen=True)
class Address:
    uri: str

    @classmethod
    def parse(cls, text: str) -> Address:
        if text.startswith(_S3) and ":" in text.removeprefix(_S3).partition("/")[0]:
            raise InputError(
                "An s3:// address holds only a bucket and a path. Give credentials in the usual "
                "AWS variables, and a server in AWS_ENDPOINT_URL."
            )
        if text.startswith(_S3):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise InputError(f"Cannot use {text}: give a path on disk or an s3:// address.")
        # Absolute, because workers run in another directory.
        return cls(str(Path(text).expanduser().absolute()))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Address:
        return Address(f"{self.uri}/{name}")

    def path_from(self, folder: Address) -> str:
        return posixpath.relpath(f"/{self.path}", f"/{folder.path}")

    def follow(self, relative_path: str) -> Address:
        """The reverse of `path_from`."""
        path = posixpath.normpath(f"{self.path}/{relative_path}")
        return Address(path if self.is_local else _S3 + path)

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
        return connect_to(self.path.partition("/")[0])

    def is_file(self) -> bool:
        # fsspec's own `isfile` would take a refusal or an outage for a missing file.
        try:
            return self.filesystem.info(self.path)["type"] == "file"
        except FileNotFoundError, NotADirectoryError:
            return False

    def entries(self) -> dict[str, int | None]:
        """The size of each file directly in this folder; None for a folder in it."""
        if self.is_local:
            # A model cache is made of links, whose own size is of no use.
            sizes: dict[str, int | None] = {}
            for path in Path(self.path).iterdir() if Path(self.path).is_dir() else ():
                with suppress(FileNotFoundError):
                    sizes[path.name] = None if path.is_dir() else path.stat().st_size
            return sizes
        try:
            listing = self.filesystem.ls(self.path, detail=True)
        except FileNotFoundError:
            return {}
        return {
            name: entry["size"] if entry["type"] == "file" else None
            for entry in listing
            if (name := entry["name"][len(self.path) + 1 :])
        }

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
        except FileNotFoundError, NotADirectoryError:
            return None
        except ValueError as error:
            raise InputError(f"{self} is not valid JSON ({error}). Restore it.") from None

    def write(self, content: bytes) -> None:
        with self._landing() as path:
            self.filesystem.pipe_file(path, content)

    def write_once(self, content: bytes) -> bytes:
        """The first writer wins. Gives the content that is there afterwards."""
        try:
            with self._landing(replace=False) as path:
                self.filesystem.pipe_file(path, content, mode="create")
        except OSError:
            # S3 servers word the refusal in several ways, and s3fs knows only one.
            if not self.is_file():
                raise
            return self.read()
        return content

    def write_json(self, value: Any) -> None:
        self.write(_to_json(value))

    def write_json_once(self, value: Any) -> Any:
        return json.loads(self.write_once(_to_json(value)))

    def upload(self, source: Path) -> None:
        with self._landing() as path:
            self.filesystem.put_file(str(source), path)

    def copy_from(self, source: Address) -> None:
        """Within one store."""
        with self._landing() as path:
            self.filesystem.cp_file(source.path, path)

    def download(self, target: Path) -> None:
        self.filesystem.get_file(self.path, str(target))

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.rm_file(self.path)

    def remove_folder(self) -> None:
        if self.is_local:
            shutil.rmtree(self.path, ignore_errors=True)  # Another job may be at work in it.
        else:
            # s3fs's own recursive removal would read brackets in the path as a pattern.
            with ThreadPoolExecutor(TRANSFERS) as pool:
                list(pool.map(self.filesystem.rm_file, self.filesystem.find(self.path)))

    def checksum(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @contextmanager
    def _landing(self, replace: bool = True) -> Iterator[str]:
        """The path to write to. S3 shows only whole objects, and a disk needs a second name."""
        if not self.is_local:
            yield self.path
            return
        partial = Path(self.path).with_name(f".partial-{uuid.uuid4().hex}")
        try:
            yield str(partial)
            if replace:
                partial.replace(self.path)
            else:
                Path(self.path).hardlink_to(partial)
        finally:
            partial.unlink(missing_ok=True)


def _to_json(value: Any) -> bytes:
    return json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n"
