"""Public files, fetched from pinned addresses and verified by their git blob ids."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from cage_ray.errors import InfrastructureError, InputError
from cage_ray.store.address import Address
from cage_ray.terminal import say


def data_folder() -> Path:
    default = platformdirs.user_cache_path("cage-ray") / "data"
    return Path(os.environ.get("CAGE_RAY_DATA") or default).expanduser()


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass(frozen=True)
class PinnedFile:
    path: str
    """Its place in the data folder."""
    url: str
    blob_id: str

    def fetch(self) -> Address:
        file = Address.parse(str(data_folder() / self.path))
        if not file.is_file():
            file.write(self._download(file))
        elif blob_id(file.read()) != self.blob_id:
            raise InputError(
                f"{file} is not the published file. Move it away to download that one, "
                "or give this one by its path."
            )
        return file

    def _download(self, file: Address) -> bytes:
        import requests

        say(f"Downloading {self.url}")
        try:
            response = requests.get(self.url, timeout=60)
            response.raise_for_status()
        except requests.RequestException as error:
            raise InfrastructureError(
                f"Could not download {self.url} ({type(error).__name__}). "
                f"Try again, or put the file at {file}."
            ) from error
        if blob_id(response.content) != self.blob_id:
            raise InfrastructureError(
                f"{self.url} did not send the published file, so nothing was saved. "
                f"Try again, or put the file at {file}."
            )
        return response.content
