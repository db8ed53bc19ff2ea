"""check and export: they read questions, and need neither Ray nor a stage's folder."""

from dataclasses import replace
from typing import Any

from cage_ray.data.file_questions import BadRows
from cage_ray.data.questions import Questions
from cage_ray.data.sources import open_questions
from cage_ray.data.spreadsheets import sheet_rows, to_csv
from cage_ray.errors import InputError
from cage_ray.stages.inputs import Inputs, reading_of
from cage_ray.stages.settings import Check, Export
from cage_ray.store.address import Address


def check(settings: Check) -> tuple[Questions | None, list[str]]:
    """The good rows, if there are any, and every problem of the others."""

    def opened(set_aside: bool) -> Questions:
        reading = replace(reading_of(settings), set_aside_bad_rows=set_aside)
        return open_questions(settings.data, settings.limit, reading)

    # Setting rows aside takes a pass of its own, which clean data is spared.
    if _is_usable(questions := opened(set_aside=False)):
        return questions, []
    questions = opened(set_aside=True)
    problems = [reason for row in questions.set_aside for reason in row["reasons"]]
    return questions if _is_usable(questions) else None, problems


def _is_usable(questions: Questions) -> bool:
    try:
        return questions.summary.rows > 0
    except BadRows:
        return False


def bad_rows(settings: Check, problems: list[str]) -> BadRows:
    return BadRows("\n  ".join([f"Correct these rows of {settings.data}:", *problems]))


def export(settings: Export) -> dict[str, Any]:
    file, questions = Address.parse(settings.out), Inputs(settings).data
    if not file.path.lower().endswith(".csv") or file.entries():
        raise InputError(f"--out {settings.out} is not a CSV file. Give a name that ends in .csv.")
    if settings.set_aside_bad_rows:
        raise InputError("export has no folder to list bad rows in. Run prepare on the data first.")
    content = to_csv(sheet_rows(questions))
    if file.write_once(content) != content:
        raise InputError(f"{settings.out} exists, with other content. Delete it, or name another.")
    return {"rows": questions.summary.rows}
