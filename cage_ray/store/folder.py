"""The folder that one stage writes: claimed first, finished by its manifest.

Two jobs may do the same work in it at once. There is no lock for a dead job to leave behind:
whatever could differ between them is written once, and the later job takes what it finds.
"""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cage_ray.errors import InputError
from cage_ray.store.address import Address
from cage_ray.store.manifest import CLAIM, MANIFEST, Manifest, Outcome, StoredFile, read_manifest
from cage_ray.store.status import STAGE_STATUS

_EXPORT = "_export.json"


def require_free(address: Address, marker: str) -> None:
    """Refuse an output that holds anything, unless `marker` says that we put it there."""
    if address.is_file():
        raise InputError(f"--out {address} is a file. Give a new or empty folder.")
    if "/working_dir_files/" in address.uri:
        raise InputError(
            f"--out {address} is in the job's temporary folder, which Ray deletes. "
            "Give an s3:// address or an absolute path."
        )
    names = [name for name in address.entries() if name[0] != "." and name != STAGE_STATUS]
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

    @property
    def checkpoints(self) -> Address:
        return self.scratch / "checkpoints"

    def finished(self) -> Manifest | None:
        """The manifest if this work is all there. A folder with other work is refused."""
        require_free(self.address, CLAIM)
        if claim := (self.address / CLAIM).read_json():
            self._require_ours(claim)
        manifest = read_manifest(self.address)
        return manifest if manifest and not manifest.damaged_files(self.address) else None

    def claim(self, **choices: Any) -> dict[str, Any]:
        """Take the folder. A resume gets back the choices that the first attempt made."""
        claim = (self.address / CLAIM).write_json_once(
            {"key": self.key, "identity": self.identity, "choices": choices}
        )
        self._require_ours(claim)
        manifest = read_manifest(self.address)
        if manifest and (damaged := manifest.damaged_files(self.address)):
            # The manifest goes last: until then it tells a resume which files are bad.
            for name in (*damaged, _EXPORT, MANIFEST):
                (self.address / name).remove()
        return claim["choices"]

    def offer_model(self, files: Path, outcome: Outcome) -> None:
        """A model's files must all come from one job, so they wait in the scratch folder."""
        place = uuid.uuid4().hex
        outcome.files = [StoredFile.upload(self.scratch / place, path) for path in files.iterdir()]
        outcome.files.sort(key=lambda file: file.name)
        (self.address / _EXPORT).write_json_once({"place": place, **outcome.model_dump()})

    def has_model_on_offer(self) -> bool:
        offer = (self.address / _EXPORT).read_json()
        if offer and not (self.scratch / offer["place"]).entries() and not self.finished():
            (self.address / _EXPORT).remove()  # Someone has emptied the scratch folder.
            return False
        return bool(offer)

    def accept_model(self) -> Outcome:
        offer = (self.address / _EXPORT).read_json()
        outcome = Outcome.model_validate(offer)
        for file in outcome.files:
            (self.address / file.name).copy_from(self.scratch / offer["place"] / file.name)
        return outcome

    def commit(self, manifest: Manifest) -> Manifest:
        record = (self.address / MANIFEST).write_json_once(manifest.model_dump())
        self.scratch.remove_folder()
        return Manifest.model_validate(record)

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
