"""The data sets known by name, such as `comve-b:dev`."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from cage_ray.data.downloads import PinnedFile
from cage_ray.data.files import Record, read_csv_lines, read_records
from cage_ray.data.schema import oracle_field
from cage_ray.errors import InputError, suggest
from cage_ray.store.address import Address

_HERE = Path(__file__).parent
_GITHUB = "https://raw.githubusercontent.com"
_COMVE = (
    f"{_GITHUB}/wangcunxiang/SemEval2020-Task4-Commonsense-Validation-and-Explanation"
    "/c55b1a9e6cb66997675f85073e17a9522cf38c2c/ALL%20data"
)
_COMVE_FOLDERS = {"train": "Training%20%20Data", "dev": "Dev%20Data", "test": "Test%20Data"}
_COS_E = f"{_GITHUB}/salesforce/cos-e/fd0cafcc3e30fd24e3e1742934e8fcbf677315c9/data"
_COMMONSENSE_QA = "https://s3.amazonaws.com/commensenseqa"  # The bucket's own spelling.
_SWAG = f"{_GITHUB}/rowanz/swagaf/0613674cca3612664c3a77a7d26a888ca7d3b127/data"


@dataclass(frozen=True)
class Entry:
    files: list[PinnedFile | Address]
    read: Callable[..., Iterator[Record]] = read_records
    """Takes the address of each file."""

    def fetch(self) -> list[Address]:
        return [file.fetch() if isinstance(file, PinnedFile) else file for file in self.files]


def _pinned(folder: str, url: str, name: str) -> PinnedFile:
    blob_ids = json.loads((_HERE / "blob_ids.json").read_bytes())
    return PinnedFile(f"{folder}/{name}", f"{url}/{name}", blob_ids[f"{folder}/{name}"])


def _sample(split: str) -> Entry:
    return Entry([Address(str(_HERE / "sample" / f"{split}.jsonl"))])


def _swagex(split: str) -> Entry:
    file = Address(str(_HERE / f"swagex_{split}.csv"))  # Its first line is the credit.
    return Entry([file], partial(read_records, is_header=lambda names: "context" in names))


def _swag(split: str) -> Entry:
    return Entry([_pinned("swag", _SWAG, f"{'val' if split == 'dev' else split}.csv")])


def _comve(subtask: str, split: str) -> Entry:
    parts = ("data_all", "answers_all") if split == "train" else (f"{split}_data", "gold_answers")
    url = f"{_COMVE}/{_COMVE_FOLDERS[split]}"
    return Entry(
        [_pinned(f"comve/{split}", url, f"subtask{subtask}_{part}.csv") for part in parts],
        partial(read_comve, subtask),
    )


def read_comve(subtask: str, statements: Address, answers: Address) -> Iterator[Record]:
    answers_by_id = {cells[0]: cells[1:] for _, cells in read_csv_lines(answers)}
    for place, values, *_ in read_records(statements):
        answer = answers_by_id[values["id"]]
        joined = {"references": answer} if subtask == "C" else {"label": answer[0]}
        yield Record(place, values | joined)


def _commonsense_qa(version: str, split: str) -> Entry:
    folder, cos_e = f"cqa-{version}", f"{_COS_E}/v{version}"
    url = cos_e if version == "1.0" else _COMMONSENSE_QA
    if split == "test":
        return Entry([_pinned(folder, url, "test_rand_split_no_answers.jsonl")])
    questions = _pinned(folder, url, f"{split}_rand_split.jsonl")
    explanations = _pinned(folder, cos_e, f"cose_{split}_v{version}.jsonl")
    return Entry([questions, explanations], read_with_cos_e)


def read_with_cos_e(questions: Address, explanations: Address) -> Iterator[Record]:
    by_id = {values["id"]: values["explanation"] for _, values, *_ in read_records(explanations)}
    types = pa.schema([oracle_field("highlight")])
    for place, values, *_ in read_records(questions):
        human = by_id[values["id"]]
        joined = {"references": [human["open-ended"]], "highlight": human["selected"]}
        yield Record(place, values | joined, types)


_SPLITS = ("train", "dev", "test")
CATALOGUE: dict[str, tuple[tuple[str, ...], Callable[[str], Entry]]] = {
    "sample": (("train", "dev"), _sample),
    "swagex": (("examples",), _swagex),
    "comve-a": (_SPLITS, partial(_comve, "A")),
    "comve-b": (_SPLITS, partial(_comve, "B")),
    "comve-c": (_SPLITS, partial(_comve, "C")),
    "cqa-1.0": (_SPLITS, partial(_commonsense_qa, "1.0")),
    "cqa-1.11": (_SPLITS, partial(_commonsense_qa, "1.11")),
    "swag": ((*_SPLITS, "val"), _swag),
}


def catalogue_names() -> list[str]:
    return [f"{name}:{split}" for name, (splits, _) in CATALOGUE.items() for split in splits]


def find_entry(text: str) -> Entry | None:
    name, _, split = text.partition(":")
    if name not in CATALOGUE:
        return None
    splits, entry = CATALOGUE[name]
    if not split:
        raise InputError(f"'{name}' needs a split, as in {name}:dev. For a folder, write ./{name}.")
    if split not in splits:
        raise InputError(f"'{name}' has no split '{split}'. {suggest(split, splits)}")
    return entry(split)
