"""The commands as functions, for notebooks and scripts."""

import inspect
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, cast

import pandas
import pyarrow as pa
import pyarrow.parquet as pq

from cage_ray.data.questions import StoredQuestions
from cage_ray.errors import InputError, UnexpectedResult
from cage_ray.recipes import runs
from cage_ray.recipes.planner import run_recipe
from cage_ray.stages import settings as kinds
from cage_ray.stages import tools
from cage_ray.stages.execution import run_stage
from cage_ray.store.address import Address
from cage_ray.store.manifest import read_input_manifest
from cage_ray.store.status import RunStatus

if TYPE_CHECKING:
    import ray.data


@dataclass(frozen=True)
class Result:
    out: str | None
    """Where the work is kept."""
    results: dict[str, Any]
    """What --json prints."""

    def to_arrow(self) -> pa.Table:
        return self._questions().table()

    def to_pandas(self) -> pandas.DataFrame:
        return self.to_arrow().to_pandas()

    def to_ray(self) -> ray.data.Dataset:
        from cage_ray.runtime.datasets import open_dataset

        return open_dataset(self._questions())

    def stage(self, name: str) -> Result:
        """One stage of a recipe's result."""
        record = self.results["stages"][name]
        return Result(str(Address.parse(self._address()).follow(record["out"])), record["results"])

    def _questions(self) -> StoredQuestions:
        folder = Address.parse(self._address())
        if not (manifest := read_input_manifest(folder)):
            raise InputError(f"{folder} is not one stage's output. Of a recipe, take .stage(NAME).")
        return StoredQuestions(str(folder), folder, manifest, None)

    def _address(self) -> str:
        if self.out is None:
            raise InputError("This result was not kept anywhere. Give out=.")
        return self.out


type Source = str | os.PathLike[str] | Result | pa.Table | pandas.DataFrame


@contextmanager
def _as_addresses(values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A table in memory becomes a file, so that it is checked and keyed as any other is."""

    def address(value: Any, name: str) -> Any:
        if isinstance(value, list | tuple):
            return [address(item, f"{name}-{place}") for place, item in enumerate(value)]
        if isinstance(value, Result):
            return value._address()
        if isinstance(value, pa.Table | pandas.DataFrame):
            value = _saved(value, Path(scratch) / f"{name}.parquet")
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    with tempfile.TemporaryDirectory(prefix="cage-ray-") as scratch:
        yield {name: address(value, name) for name, value in values.items()}


def _saved(table: pa.Table | pandas.DataFrame, file: Path) -> Path:
    try:
        if isinstance(table, pandas.DataFrame):
            table = pa.Table.from_pandas(table, preserve_index=any(table.index.names))
        pq.write_table(table.replace_schema_metadata().combine_chunks(), file)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"The table cannot be stored ({error}). Make that column text.") from None
    return file


def _function[**Keywords, Returned](
    kind: Callable[Keywords, kinds.Settings], action: Callable[[Any], Returned]
) -> Callable[Concatenate[Source | Sequence[Source], Keywords], Returned]:
    """Its keywords are the settings class's, for type checkers and for help()."""
    described: Any = kind

    def function(data: Any, /, **values: Any) -> Returned:
        with _as_addresses({"data": data, **values}) as addresses:
            return action(kinds.parse_settings(described, addresses))

    described.model_rebuild()
    first, *rest = inspect.signature(kind).parameters.values()
    first = first.replace(kind=first.POSITIONAL_ONLY, annotation="Source")
    function.__dict__["__signature__"] = inspect.Signature([first, *rest])
    function.__name__ = function.__qualname__ = described.stage.replace("-", "_")
    lines = (f"{name}: {field.description}" for name, field in described.model_fields.items())
    function.__doc__ = "\n".join([described.__doc__, "", *lines])
    return cast(Any, function)


def _stage(settings: kinds.Settings) -> Result:
    out = dict(settings)["out"]
    return Result(out and str(Address.parse(out)), run_stage(settings).results)


def _check(settings: kinds.Check) -> pa.Table:
    questions, problems = tools.check(settings)
    if questions is None or (problems and not settings.set_aside_bad_rows):
        raise tools.bad_rows(settings, problems)
    return questions.table()


check = _function(kinds.Check, _check)
prepare = _function(kinds.Prepare, _stage)
train_explainer = _function(kinds.TrainExplainer, _stage)
train_classifier = _function(kinds.TrainClassifier, _stage)
explain = _function(kinds.Explain, _stage)
predict = _function(kinds.Predict, _stage)
evaluate = _function(kinds.Evaluate, _stage)
export = _function(kinds.Export, tools.export)


def run(
    recipe: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | None = None,
    only: Sequence[str] = (),
    dry_run: bool = False,
    run_id: str | None = None,
    fresh: bool = False,
) -> Result:
    """Run a recipe. `set` has what --set takes, as in {"data": frame, "seeds": [0, 1]}."""
    name = os.fspath(recipe)
    folder = runs.out_folder(name, os.fspath(out) if out else None)
    with _as_addresses(set or {}) as values:
        overrides = [f"{key}={_as_text(value)}" for key, value in values.items()]
        patterns = kinds.listed(only)
        results = run_recipe(name, folder, overrides, dry_run, run_id, fresh, patterns)
    if results["unexpected"]:
        raise UnexpectedResult(" ".join(results["unexpected"]))
    return Result(str(folder), results)


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "" if value is None else str(kinds.columns_text(value))


def status(
    out: str | os.PathLike[str],
    *,
    run_id: str | None = None,
    verify: bool = False,
    wait: bool = False,
    dead_seconds: float = 180,
) -> RunStatus:
    """How a recipe or a stage is going."""
    return runs.look_at_run(Address.parse(os.fspath(out)), run_id, verify, wait, dead_seconds)


def diff(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The inputs, settings, versions and metrics that changed between two runs."""
    return runs.differences(Address.parse(os.fspath(first)), Address.parse(os.fspath(second)))
