"""What `prepare` can do to a table of questions."""

import random
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cage_ray.data.questions import common_schema, conformed
from cage_ray.data.schema import (
    PREDICTED,
    any_is_oracle,
    clear_columns,
    explains_each_choice,
    question_texts,
    rows_of,
    with_columns,
)
from cage_ray.data.templates import Template
from cage_ray.errors import InputError
from cage_ray.metrics.controls import words
from cage_ray.store.manifest import digest


def _replaced(table: pa.Table, **columns: Sequence) -> pa.Table:
    for name, values in columns.items():
        field = table.schema.field(name)
        table = table.set_column(
            table.column_names.index(name), field, pa.array(values, field.type)
        )
    return table


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """Parts of one source go back into its order. Ids that clash get their table's number."""
    schema = common_schema("The joined table", [table.schema for table in tables])
    for table in tables:
        for field in (f for f in table.schema if any_is_oracle(table.schema, [f.name])):
            schema = schema.set(schema.get_field_index(field.name), field)
    whole = pa.concat_tables(conformed(table, schema) for table in tables)
    if len(pc.unique(whole["id"])) < len(whole):
        ids = [f"{n}:{name}" for n, table in enumerate(tables) for name in table["id"].to_pylist()]
        whole = _replaced(whole, id=ids)
    if len(pc.unique(whole["row"])) < len(whole):
        return _replaced(whole, row=range(len(whole)))
    return whole.sort_by("row")


def fold_of_each_row(table: pa.Table, folds: int, group: str | None, seed: int) -> np.ndarray:
    """A group stays in one fold, as do copies of a question. The rows' order does not matter."""
    names = table[group].to_pylist() if group else [None] * len(table)
    leaders: dict[str, str] = {}

    def leader(key: str) -> str:
        while (above := leaders.setdefault(key, key)) != key:
            leaders[key] = leaders[above]  # Halves the path for the next search.
            key = above
        return key

    keys = [digest([seed, text]) for text in question_texts(table)]
    for key, name in zip(keys, names, strict=True):
        if name is not None and (text := str(name).strip().casefold()):
            first, second = sorted([leader(key), leader(digest([seed, text]))])
            leaders[second] = first
    keys = list(map(leader, keys))
    sizes = Counter(keys)
    if len(sizes) < folds:
        raise InputError(
            f"The data has {len(sizes)} groups or distinct questions, too few for {folds} folds. "
            "Give fewer folds, or another group."
        )
    filled, fold_of = [0] * folds, {}
    # Large groups first, each into the emptiest fold.
    for key in sorted(sizes, key=lambda key: (-sizes[key].bit_length(), digest(key))):
        fold_of[key] = filled.index(min(filled))
        filled[fold_of[key]] += sizes[key]
    return np.array([fold_of[key] for key in keys])


def without_filler(table: pa.Table, times: int) -> pa.Table:
    references = table["references"].to_pylist()
    counts = Counter(text for row in references for text in row)
    kept = [[text for text in row if counts[text] < times] for row in references]
    return _replaced(table, references=kept)


def with_fewer_choices(table: pa.Table, count: int, seed: int) -> pa.Table:
    by_choice: dict[str, list] = {"choices": []}
    if explains_each_choice(table.schema):
        by_choice["candidates"] = []
    labels = []
    for row in rows_of(table, ["label", *by_choice]):
        wrong = [index for index in range(len(row["choices"])) if index != row["label"]]
        drawn = random.Random(f"{seed} {row['id']}").sample(wrong, min(count - 1, len(wrong)))
        kept = sorted([row["label"], *drawn])
        for name, column in by_choice.items():
            column.append([row[name][index] for index in kept])
        labels.append(kept.index(row["label"]))
    return _replaced(clear_columns(table, PREDICTED), **by_choice, label=labels)


def with_other_label(table: pa.Table) -> pa.Table:
    labels = [None if label is None else 1 - label for label in table["label"].to_pylist()]
    return _replaced(clear_columns(table, PREDICTED), label=labels)


def explained_by_references(table: pa.Table) -> pa.Table:
    firsts = [references[0] for references in table["references"].to_pylist()]
    return with_columns(table, {"explanation": firsts}, oracle=True)


def explained_by_template(table: pa.Table, template: Template) -> pa.Table:
    texts = [template.render(row) for row in rows_of(table, template.fields)]
    return with_columns(table, {"explanation": texts}, any_is_oracle(table.schema, template.fields))


def with_shuffled_explanations(table: pa.Table, seed: int) -> pa.Table:
    """Passes them along one random cycle, so that no row keeps its own."""
    cycle = np.random.default_rng(seed).permutation(len(table))
    donors = np.empty_like(cycle)
    donors[cycle] = np.roll(cycle, 1)
    return with_columns(table, {"explanation": table["explanation"].take(donors).to_pylist()})


def without_revealing_explanations(table: pa.Table) -> pa.Table:
    texts = [
        text if set(words(text)).isdisjoint(words(" ".join(row["choices"]))) else ""
        for row in rows_of(table, ["choices", "explanation"])
        for text in [row["explanation"] or ""]
    ]
    return with_columns(table, {"explanation": texts}, any_is_oracle(table.schema, ["explanation"]))
