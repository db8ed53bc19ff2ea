"""Times the commands that run no model, on small and large files. See docs/performance.md."""

import tempfile
import time
from pathlib import Path

import cyclopts
import pandas
from commands import command, synthetic

import cage_ray

COLUMNS = "id=qid,context=stem,choices=a+b+c+d,label=key"


def write_files(folder, count):
    rows = synthetic(
        folder / "rows.jsonl",
        count,
        choices=4,
        explanation=lambda row: row["context"],
        references=lambda row: row["references"],
        prediction=lambda row: row["label"],
    )
    ours = pandas.read_json(rows, lines=True)
    hers = pandas.DataFrame(ours["choices"].tolist(), columns=list("abcd"))
    hers = hers.assign(
        qid=ours["id"], stem=ours["context"], key=ours["label"].map("ABCD".__getitem__)
    )
    hers.to_csv(folder / "hers.csv", index=False)
    hers.to_excel(folder / "hers.xlsx", index=False)
    return hers


def seconds_for(folder, count):
    frame, shards = write_files(folder, count), folder / "shards"
    lines = {
        "`check`, CSV": ["check", folder / "hers.csv", "--columns", COLUMNS],
        "`check`, xlsx": ["check", folder / "hers.xlsx", "--columns", COLUMNS],
        "`prepare`, JSON Lines": ["prepare", folder / "rows.jsonl", "--out", shards],
        "`prepare --folds`": [
            "prepare",
            shards,
            "--folds=5",
            "--only-fold=0",
            "--out",
            folder / "fold",
        ],
        "`evaluate`": ["evaluate", shards],
        "`evaluate --controls`": ["evaluate", shards, "--controls"],
        "`export`": ["export", shards, "--out", folder / "export.csv"],
    }
    seconds = {name: command(*line)[0] for name, line in lines.items()}
    check, start = cage_ray.check, time.perf_counter()
    check(frame, columns=COLUMNS)
    return seconds | {"`cage_ray.check`, a pandas frame": time.perf_counter() - start}


def main(*, rows: tuple[int, ...] = (100, 50_000)):
    """Print the table.

    Args:
        rows: The size of a file. May be repeated.
    """
    columns = []
    for count in rows:
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(seconds_for(Path(scratch), count))
    print("| Seconds |", " | ".join(f"{count:,} rows" for count in rows), "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:.1f}" for column in columns), "|")


if __name__ == "__main__":
    cyclopts.run(main)
