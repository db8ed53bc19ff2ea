"""ComVE's official answer files: `id,answer` on each line, with no header."""

import csv
import io

import pyarrow as pa

from cage_ray.data.files import read_csv_lines
from cage_ray.data.labels import LETTERS, choice_index
from cage_ray.data.schema import EXPLAINED, PREDICTED, clear_columns, rows_of, with_columns
from cage_ray.errors import InputError
from cage_ray.store.address import Address


def submission_file(table: pa.Table, subtask: str) -> bytes:
    """For the official scorer, and so with each text exactly as it is."""
    answers = table["explanation" if subtask == "C" else "prediction"].to_pylist()
    if subtask == "B":
        answers = [LETTERS[answer] for answer in answers]
    text = io.StringIO()
    csv.writer(text).writerows(zip(table["id"].to_pylist(), answers, strict=True))
    return text.getvalue().encode()


def with_submission(table: pa.Table, file: Address) -> pa.Table:
    """The file's answers become predictions or, for rows without choices, explanations."""
    rows = rows_of(table, ["choices"])
    answers = _read_answers(file, {row["id"] for row in rows})
    table = clear_columns(table, EXPLAINED | PREDICTED)
    if not any(row["choices"] for row in rows):
        return with_columns(table, {"explanation": [answers[row["id"]][1] for row in rows]})
    predictions = []
    for row in rows:
        place, answer = answers[row["id"]]
        style = "letters" if answer.strip().isalpha() else "from-0"
        predictions.append(choice_index(answer, row["choices"], style))
        if predictions[-1] is None:
            raise InputError(
                f"{place}: the answer {answer!r} is not one of the {len(row['choices'])} choices. "
                "Give a letter, or a number from 0."
            )
    return with_columns(table, {"prediction": predictions})


def _read_answers(file: Address, ids: set[str]) -> dict[str, tuple[str, str]]:
    answers: dict[str, tuple[str, str]] = {}
    for place, cells in read_csv_lines(file):
        identifier = cells[0].strip()
        if len(cells) != 2:
            raise InputError(
                f"{place} has {len(cells)} cells. Write id,answer and quote text that has commas."
            )
        if identifier not in ids:
            raise InputError(
                f"{place}: the data has no id {identifier!r}. Check the split; "
                "an answer file has no header."
            )
        if identifier in answers:
            raise InputError(f"{place}: the id {identifier!r} repeats. Keep one answer for it.")
        answers[identifier] = place, cells[1]
    if missing := ids - answers.keys():
        raise InputError(
            f"{file} has no answer for {len(missing)} ids, such as {min(missing)!r}. Add them."
        )
    return answers
