"""From a recipe's file to its steps: a copy of each stage for every loop value that it uses."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from cage_ray.errors import InputError, suggest
from cage_ray.recipes.document import Document, read_document
from cage_ray.recipes.expectations import Ranges, parse_ranges
from cage_ray.recipes.values import NAME, Copy, Labels, LeftOut, NeedsLoop, Values, read_loops
from cage_ray.stages.inputs import Inputs, Opened
from cage_ray.stages.settings import (
    READING,
    STAGES,
    TABLES,
    Check,
    Settings,
    listed,
    parse_settings,
)

RUNS = "runs"
"""The folder, beside those of the stages, for runs that have an id."""

_TAKES: dict[str, tuple[str, ...]] = dict.fromkeys(TABLES, ("prepare", "explain", "predict"))
_TAKES["model"] = ("train-explainer", "train-classifier")
_TAKES["classifier"] = ("train-classifier",)


@dataclass(frozen=True)
class Step:
    name: str
    settings: Settings
    """An earlier step's output stands in them as `$name`."""
    needs: set[str]
    expected: Ranges
    changes: set[str]
    """The overrides that bear on it, or on a step that it needs."""


class Recipe:
    def __init__(self, name: str, overrides: Iterable[str] = ()) -> None:
        self.document: Document = read_document(name, overrides)
        self.opened: Opened = {}
        self.steps: dict[str, Step] = {}
        self.copies: dict[str, list[Copy]] = {}
        self._loops = read_loops(self.document)
        taken = {*self.document.variables, *self._loops, RUNS}
        for stage in self.document.stages:
            try:
                if not NAME.fullmatch(stage) or stage in taken:
                    raise InputError(
                        f"its name must be a word, and not '{RUNS}', a loop's or a variable's. "
                        "Rename it."
                    )
                self.copies[stage] = list(self._expand(stage, {}))
            except InputError as error:
                raise InputError(f"In the stage '{stage}': {error}") from None

    def steps_for(self, patterns: Sequence[str]) -> list[Step]:
        """Those that match, and all that they need. Without patterns, every step."""
        wanted = set()
        for pattern in patterns or ["*"]:
            found = {
                n for n in self.steps if fnmatchcase(n, pattern) or fnmatchcase(n, f"{pattern}.*")
            }
            if not found:
                fix = suggest(pattern, self.document.stages)
                raise InputError(f"No stage that would run matches --only {pattern}. {fix}")
            wanted |= found
        for step in reversed(self.steps.values()):
            if step.name in wanted:
                wanted |= step.needs
        return [step for step in self.steps.values() if step.name in wanted]

    def _expand(self, stage: str, labels: Labels) -> Iterator[Copy]:
        name = ".".join([stage, *(labels[loop] for loop in self._loops if loop in labels)])
        try:
            self.steps[name] = self._step(stage, name, labels)
            yield Copy(name, labels)
        except LeftOut:
            yield Copy(name, labels, left_out=True)
        except NeedsLoop as need:
            [loop] = need.args
            for label in self._loops[loop]:
                yield from self._expand(stage, {**labels, loop: label})

    def _step(self, stage: str, name: str, labels: Labels) -> Step:
        written, defaults = self.document.stages[stage], self.document.defaults
        if (command := str(written.get("run", ""))) not in STAGES:
            raise InputError(
                f"'run' must name a command, and is {command!r}. {suggest(command, STAGES)}"
            )
        written = defaults.get("all", {}) | defaults.get(command, {}) | written
        if "out" in written:
            raise InputError("a recipe places each stage's output itself. Remove 'out'.")
        over = listed(written.pop("over", None))
        if unknown := [loop for loop in over if loop not in self._loops]:
            raise InputError(f"'over' names '{unknown[0]}', which is not in for_each. Add it.")
        values = Values(self.document, self._loops, self.copies, labels, over)
        reading = {key: values.of(written[key]) for key in READING if key in written}
        values.has_references = partial(self._has_references, reading)
        if not values.holds(written.pop("when", True)):
            raise LeftOut
        expected = parse_ranges(written.pop("expect", {}), STAGES[command].metrics)
        del written["run"]
        given = {key: values.of(value) for key, value in written.items()}
        if "data" in written and values.of(written["data"]) is None:
            raise InputError(f"it has no data. Give --set {values.last_variable}=FILE.")
        given = {key: value for key, value in given.items() if value is not None}
        settings = parse_settings(STAGES[command], given | {"out": name})
        for setting, value in given.items():
            for source in values.outputs.intersection(str(one)[1:] for one in listed(value)):
                if (made_by := self.steps[source].settings.stage) not in _TAKES.get(setting, ()):
                    raise InputError(
                        f"'{setting}' cannot be ${source}, the output of {made_by}. "
                        "Name another stage."
                    )
        changes = values.changes.union(*(self.steps[source].changes for source in values.outputs))
        return Step(name, settings, values.outputs, expected, changes)

    def _has_references(self, reading: dict[str, Any], data: str) -> bool:
        given = {key: value for key, value in reading.items() if value is not None}
        inputs = Inputs(parse_settings(Check, {"data": data, **given}), opened=self.opened)
        return inputs.data.summary.with_references > 0
