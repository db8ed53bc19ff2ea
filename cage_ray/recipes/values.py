"""What `$name` stands for in one copy of a stage: a variable, a loop's value or an output."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cage_ray.errors import InputError, suggest
from cage_ray.recipes.document import Document, Given

NAME = re.compile(r"[A-Za-z][\w-]*")
_LABEL = re.compile(r"[\w-]+")
_REFERENCE = re.compile(rf"\$({NAME.pattern})((?:\.{_LABEL.pattern})*)")

Labels = Mapping[str, str]
"""For each loop that a copy depends on, the label of its value."""
Loops = Mapping[str, Mapping[str, Any]]


class Copy(NamedTuple):
    name: str
    labels: Labels
    left_out: bool = False


class NeedsLoop(Exception):
    """The stage depends on this loop, and so gets a copy for each of its values."""


class LeftOut(Exception):
    """The stage's `when` does not hold, or that of a stage which it needs."""


def read_loops(document: Document) -> Loops:
    loops = {}
    for name, spec in document.for_each.items():
        if isinstance(spec, dict) and list(spec) != ["count"]:
            loops[name] = {str(label): value for label, value in spec.items()}
        else:
            values = Values(document, {}, {}, {}).of(spec)
            if isinstance(values, dict) and str(values["count"]).isdecimal():
                values = list(range(int(values["count"])))
            elif not isinstance(values, list):
                values = str(values).strip("[] ").replace(",", " ").split()
            loops[name] = {str(value): value for value in values}
            if len(loops[name]) < len(values):
                raise InputError(f"for_each '{name}' has a value twice. Keep one.")
        if not loops[name] or not all(map(_LABEL.fullmatch, loops[name])):
            raise InputError(f"for_each '{name}' needs words or whole numbers, such as 0,1,2.")
        if name in document.variables:
            raise InputError(f"'{name}' is both a loop and a variable. Rename one.")
    return loops


@dataclass
class Values:
    document: Document
    loops: Loops
    earlier: Mapping[str, Sequence[Copy]]
    labels: Labels
    over: Sequence[str] = ()
    has_references: Callable[[str], bool] = bool
    outputs: set[str] = field(default_factory=set)
    """The copies that have been named so far."""
    changes: set[str] = field(default_factory=set)
    last_variable: str = "STAGE.data"

    def of(self, value: Any, inside: tuple[str, ...] = ()) -> Any:
        if isinstance(value, Given):
            self.changes.add(value.change)
            value = str(value) or None
        if isinstance(value, list):
            found = [self.of(item, inside) for item in value]
            return [one for item in found for one in (item if isinstance(item, list) else [item])]
        if isinstance(value, dict) and "if" in value:
            if value.keys() != {"if", "then", "else"}:
                raise InputError("'if' needs a 'then' and an 'else', and nothing more.")
            return self.of(value["then" if self.holds(value["if"]) else "else"], inside)
        if isinstance(value, dict):
            return {key: self.of(item, inside) for key, item in value.items()}
        if not (reference := isinstance(value, str) and _REFERENCE.fullmatch(value)):
            return value
        if value in inside:
            raise InputError(f"{value} stands for itself. Give it a value.")
        name, parts = reference[1], reference[2].split(".")[1:]
        if name in self.earlier:
            return self._outputs(name, parts)
        return self.of(self._look_up(name, parts), (*inside, value))

    def holds(self, condition: Any) -> bool:
        value = self.of(condition)
        if isinstance(value, dict) and list(value) == ["references_in"]:
            return self.has_references(value["references_in"])
        return value is not None and str(value).lower() not in ("false", "no", "off", "0")

    def _look_up(self, name: str, parts: list[str]) -> Any:
        if name in self.loops and name not in self.labels:
            raise NeedsLoop(name)
        if name in self.loops:
            value = self.loops[name][self.labels[name]]
        elif name in self.document.variables:
            value, self.last_variable = self.document.variables[name], name
        else:
            known = [f"${key}" for key in (*self.document.variables, *self.loops, *self.earlier)]
            fix = suggest(f"${name}", known) if known else "Define it first."
            raise InputError(f"${name} is not a variable or an earlier stage. {fix}")
        for part in parts:
            if not isinstance(value, dict) or part not in value:
                raise InputError(f"${name} has no field '{part}'. Give it one.")
            value = value[part]
        return value

    def _outputs(self, name: str, wanted: list[str]) -> str | list[str]:
        copies, labels = self.earlier[name], dict(self.labels)
        for label in wanted:
            found = [loop for c in copies for loop, its in c.labels.items() if its == label]
            if not found and all(copy.left_out for copy in copies):
                raise LeftOut  # It was never copied for that loop.
            if not found:
                known = {its for copy in copies for its in copy.labels.values()}
                raise InputError(f"${name} has no copy '{label}'. {suggest(label, known)}")
            labels[found[0]] = label
        copies = [
            copy
            for copy in copies
            if all(labels.get(loop, label) == label for loop, label in copy.labels.items())
        ]
        for loop in self.loops:
            if loop not in (*labels, *self.over) and any(loop in copy.labels for copy in copies):
                raise NeedsLoop(loop)
        if any(copy.left_out for copy in copies):
            raise LeftOut
        self.outputs |= {copy.name for copy in copies}
        names = [f"${copy.name}" for copy in copies]
        return names if len(names) > 1 else names[0]
