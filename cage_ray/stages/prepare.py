"""prepare: table operations that need no model."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import pyarrow as pa

from cage_ray.data import operations
from cage_ray.data.questions import Summary, common_schema
from cage_ray.data.schema import explains_each_choice
from cage_ray.data.templates import Template
from cage_ray.errors import InputError, suggest
from cage_ray.stages.inputs import Inputs, Outline, require_type
from cage_ray.stages.settings import Prepare
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome
from cage_ray.store.shards import cut_into_shards, default_shard_rows, write_shard

_NAMED = ("keep", "references", "shuffled")


def check(settings: Prepare, outline: Outline) -> Outline:
    data = _joined_summary([outline.data, *outline.more_data])
    _check_folds(settings, data)
    if settings.keep_choices:
        if data.labelled < data.rows:
            raise InputError(
                f"{data.rows - data.labelled} rows of {data.name} have no label, so --keep-choices "
                "could drop their right choice. Give data with labels in every row."
            )
        data = replace(data, most_choices=min(data.most_choices, settings.keep_choices))
    if settings.other_label and (data.most_choices != 2 or not data.labelled):
        raise InputError(
            f"--other-label needs labelled questions of two choices, and {data.name} has "
            f"{data.labelled} labels and up to {data.most_choices} choices. Leave it out."
        )
    _check_explanations(settings, data)
    is_new = settings.explanations != "keep" or settings.blank_revealing
    return replace(outline, data=data).adding(["explanation"] if is_new else [])


def _joined_summary(parts: list[Summary]) -> Summary:
    name = " + ".join(part.name for part in parts)
    if len({explains_each_choice(part.schema) for part in parts}) > 1:
        raise InputError(
            f"Only some parts of {name} have an explanation for each choice. "
            "Run explain --each-choice on all of them, or on none."
        )
    return Summary(
        name,
        common_schema(name, [part.schema for part in parts]),
        sum(part.rows for part in parts),
        sum(part.labelled for part in parts),
        sum(part.with_choices for part in parts),
        sum(part.with_references for part in parts),
        max(part.most_choices for part in parts),
    )


def _check_folds(settings: Prepare, data: Summary) -> None:
    named = [fold for fold in (settings.only_fold, settings.without_fold) if fold is not None]
    if (settings.folds or named or settings.group) and not (
        len(named) == 1 and named[0] < (settings.folds or 0)
    ):
        raise InputError(
            "A split needs --folds N, and one of --only-fold and --without-fold, from 0 to N - 1."
        )
    if settings.group and settings.group not in data.schema.names:
        fix = suggest(settings.group, data.schema.names)
        raise InputError(f"{data.name} has no column '{settings.group}' to group by. {fix}")


def _check_explanations(settings: Prepare, data: Summary) -> None:
    source = settings.explanations
    if source == "references" and (settings.drop_filler or data.with_references < data.rows):
        raise InputError(
            f"Some rows of {data.name} have no reference to take as their explanation, or may "
            "lose it to --drop-filler. Give data with references in every row."
        )
    if source == "shuffled" or (source == "keep" and settings.blank_revealing):
        if "explanation" not in data.schema.names or data.rows < 2:
            raise InputError(
                f"{data.name} has no explanations to shuffle or blank. "
                "Run explain on two or more rows."
            )
        require_type(data, "explanation", "text")
    if source not in _NAMED:
        if not Template(source).fields:
            fix = suggest(source, _NAMED)
            raise InputError(f"--explanations {source} is not a template such as {{notes}}. {fix}")
        Template(source).check(data)


def run(settings: Prepare, inputs: Inputs, folder: StageFolder, title: str) -> Outcome:
    rows, tables = _selected(settings, inputs)
    if count := settings.keep_choices:
        tables = map(
            partial(operations.with_fewer_choices, count=count, seed=settings.seed), tables
        )
    if settings.other_label:
        tables = map(operations.with_other_label, tables)
    if settings.explanations == "references":
        tables = map(operations.explained_by_references, tables)
    elif settings.explanations == "shuffled":
        tables = [operations.with_shuffled_explanations(pa.concat_tables(tables), settings.seed)]
    elif settings.explanations != "keep":
        template = Template(settings.explanations)
        tables = map(partial(operations.explained_by_template, template=template), tables)
    if settings.blank_revealing:
        tables = map(operations.without_revealing_explanations, tables)
    folder.claim()
    shards = cut_into_shards(tables, default_shard_rows(rows))
    files = [write_shard(folder.address, name, shard) for name, shard in shards]
    return Outcome(files=files, results={"rows": rows})


def _selected(settings: Prepare, inputs: Inputs) -> tuple[int, Iterable[pa.Table]]:
    """These steps need the whole table at once. Without them, it stays a stream."""
    if len(settings.data) == 1 and not (settings.folds or settings.drop_filler):
        return inputs.data.summary.rows, inputs.data.tables()
    table = operations.joined([data.table() for data in inputs.tables("data")])
    if settings.folds:
        folds = operations.fold_of_each_row(table, settings.folds, settings.group, settings.seed)
        only, without = settings.only_fold, settings.without_fold
        table = table.filter(folds != without if only is None else folds == only)
    if settings.drop_filler:
        table = operations.without_filler(table, settings.drop_filler)
    return len(table), [table]
