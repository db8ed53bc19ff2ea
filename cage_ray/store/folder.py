"""The folder that one stage writes: claimed first, finished by its manifest."""

from dataclasses import dataclass
from typing import Any

from cage_ray.errors import InputError
from cage_ray.store.address import Address
from cage_ray.store.manifest import CLAIM, MANIFEST, Manifest, read_manifest


def require_free(address: Address, marker: str) -> None:
    """Refuse an output that holds anything, unless `marker` says that we put it there."""
    address.require_bucket()
    if address.is_file():
        raise InputError(f"--out {address} is a file. Give a new or empty folder.")
    if "/working_dir_files/" in address.uri:
        raise InputError(
            f"--out {address} is in the job's temporary folder, which Ray deletes. "
            "Give an s3:// address or an absolute path."
        )
    names = [name for name in address.entries() if not name.startswith(".")]
    if names and marker not in names:
        raise InputError(
            f"--out {address} holds other files, such as {min(names)}. Give a new or empty folder."
        )


@dataclass(frozen=True)
class StageFolder:
    address: Address
    key: str
    identity: dict[str, Any]
    """What the key is a hash of, kept so that a refusal can say what differs."""

    @property
    def scratch(self) -> Address:
        return self.address / "_scratch"

    def finished(self) -> Manifest | None:
        """The manifest if this work is all there. A folder with other work is refused."""
        require_free(self.address, CLAIM)
        if claim := (self.address / CLAIM).read_json():
            self._require_ours(claim)
        manifest = read_manifest(self.address)
        return manifest if manifest and not manifest.missing_files(self.address) else None

    def claim(self, **choices: Any) -> dict[str, Any]:
        """Take the folder. A resume gets back the choices that the first attempt made."""
        (self.address / CLAIM).write_json_if_absent(
            {"key": self.key, "identity": self.identity, "choices": choices}
        )
        claim = (self.address / CLAIM).read_json()
        self._require_ours(claim)
        return claim["choices"]

    def commit(self, manifest: Manifest) -> None:
        (self.address / MANIFEST).write_json(manifest.model_dump())
        self.scratch.remove_folder()

    def _require_ours(self, claim: dict[str, Any]) -> None:
        if claim["key"] == self.key:
            return
        theirs = claim["identity"]
        changed = [name for name, value in self.identity.items() if theirs.get(name) != value]
        difference = "stage" if "stage" in changed else ", ".join(changed) or "version"
        raise InputError(
            f"--out {self.address} holds other work: {theirs['stage']} with a different "
            f"{difference}. Give another --out, or delete that folder."
        )
