"""A recipe's tables: each line's published figure beside the one that the run measured."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cage_ray.errors import InputError, suggest
from cage_ray.metrics.intervals import wilson_interval
from cage_ray.metrics.scores import COMPARED, CONTROLS, ROWS_ONLY, SCORES
from cage_ray.recipes.recipe import Recipe
from cage_ray.report.tables import NOT_RUN

Records = Mapping[str, dict[str, Any]]
Figure = dict[str, Any]

_SHARES = ("copied", "negated")
_MEASURES = (*SCORES, "rating", *CONTROLS, *_SHARES, *(f"{score}_gain" for score in COMPARED))
_LINE: TypeAdapter[tuple[str | None, float | None]] = TypeAdapter(tuple[str | None, float | None])


def tables(recipe: Recipe, records: Records) -> list[dict[str, Any]]:
    """Also checks the recipe's `report`, for which it needs no records."""
    found: list[dict[str, Any]] = []
    for title, lines in (recipe.document.report or _every_score(records)).items():
        if isinstance(lines, str):
            changes = records.get(_evaluation(recipe, lines), {}).get("changes", [])
            found.append({"title": title, "examples_of": lines, "changes": changes})
        else:
            figures = [_figure(recipe, records, label, line) for label, line in lines.items()]
            found.append({"title": title, "figures": figures})
    return found


def _every_score(records: Records) -> dict[str, Any]:
    lines = {
        f"{name}: {measure}": f"{name}/{measure}"
        for name, record in records.items()
        if record["stage"] == "evaluate" and record["results"]
        for measure in _MEASURES
        if measure not in (*CONTROLS, *_SHARES) and _measured(record["results"], measure)
    }
    return {"Scores": lines} if lines else {}


def _evaluation(recipe: Recipe, name: str) -> str:
    known = [
        copy.name
        for stage, copies in recipe.copies.items()
        for copy in copies
        if recipe.document.stages[stage]["run"] == "evaluate"
    ]
    # A stage whose `when` fails is left out before it is copied.
    if not any(
        name == one or (one not in recipe.steps and name.startswith(f"{one}.")) for one in known
    ):
        raise InputError(f"The report needs an evaluate stage '{name}'. {suggest(name, known)}")
    return name


def _figure(recipe: Recipe, records: Records, label: str, line: Any) -> Figure:
    try:
        source, published = _LINE.validate_python(line if isinstance(line, list) else [line, None])
    except ValidationError:
        raise InputError(
            f"In the report, write the line '{label}' as STAGE/MEASURE or [STAGE/MEASURE, FIGURE]."
        ) from None
    stage, _, measure = (source or "").partition("/")
    if (measure := measure or "accuracy") not in _MEASURES:
        raise InputError(f"The report has no measure '{measure}'. {suggest(measure, _MEASURES)}")
    figure: Figure = {"label": label, "published": published, "stage": stage or None}
    figure |= {"measure": measure, "changes": []}
    figure |= dict.fromkeys(["value", "interval", "rows", "seeds"])
    record = records.get(_evaluation(recipe, stage)) if stage else None
    if not (record and record["results"]):
        return figure | {"notes": [NOT_RUN if stage else "published only"]}
    if not (measured := _measured(record["results"], measure)):
        cause = "nobody has rated it" if measure == "rating" else "the data does not allow it"
        return figure | {"notes": [cause]}
    notes = [] if measure in CONTROLS else list(_notes(recipe, stage, record["results"], measure))
    return figure | measured | {"notes": notes, "changes": record["changes"]}


def _measured(results: dict[str, Any], measure: str) -> Figure | None:
    if measure in CONTROLS:
        return results["controls"].get(measure)
    if measure in _SHARES:
        return _share(results["explanations"], measure, results["seeds"])
    score = measure.removesuffix("_gain")
    if results.get(score) is None:
        return None
    if measure == "rating":
        value, interval, rows = (results[f"rating{end}"] for end in ("", "_interval", "_rows"))
        return {"value": value, "interval": interval, "rows": rows}
    rows = results["accuracy_rows" if score == "accuracy" else "bleu_rows"]
    size = {"rows": rows, "seeds": results["seeds"]}
    if score == measure:
        return size | {"value": results[score], "interval": results["intervals"][score]}
    comparison = results["comparison"].get(score)
    return comparison and size | {
        "value": comparison["difference"],
        "interval": comparison["interval"],
    }


def _share(counts: dict[str, int], flaw: str, seeds: int) -> Figure | None:
    if not counts:
        return None
    # Seeds explain the same rows, so they add none to the interval.
    count, rows = counts[flaw] / seeds, counts["of"] // seeds
    return {"value": 100 * count / rows, "interval": wilson_interval(count, rows), "rows": rows}


def _notes(recipe: Recipe, stage: str, results: dict[str, Any], measure: str) -> Iterator[str]:
    if results["oracle"]:
        yield "oracle"
    at_chance = {"data": results["seeds_at_chance"]}
    if measure.endswith("_gain"):
        comparison = results["comparison"][measure.removesuffix("_gain")]
        verdict, at_chance["against"] = comparison["verdict"], comparison["seeds_at_chance"]
        yield verdict if verdict == ROWS_ONLY else f"verdict: {verdict}"
    for arm, places in at_chance.items() if measure.startswith("accuracy") else ():
        outputs = getattr(recipe.steps[stage].settings, arm)
        if places:
            yield f"at chance: {', '.join(outputs[place].lstrip('$') for place in places)}"
