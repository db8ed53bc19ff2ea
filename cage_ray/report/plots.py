"""Where the report's marks go, from 0 to 100 along each axis."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

_POINTS_ON_A_CURVE = 120


def interval_marks(figures: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Figures of one measure share an axis. A difference's axis includes 0."""

    def numbers(figure: dict[str, Any]) -> dict[str, float]:
        low, high = figure["interval"] or (None, None)
        zero = 0 if figure["measure"].endswith("_gain") else None
        named = {"value": figure["value"], "published": figure["published"], "zero": zero}
        return {key: v for key, v in (named | {"low": low, "high": high}).items() if v is not None}

    def axis_of(figure: dict[str, Any]) -> str:
        measure = figure["measure"].removeprefix("copy_")
        return "accuracy" if measure in ("chance", "named_choice") else measure

    marks = []
    for figure in figures:
        alike = [v for f in figures if axis_of(f) == axis_of(figure) for v in numbers(f).values()]
        start, end = math.floor(min(alike, default=0)), math.floor(max(alike, default=0)) + 1
        places = {key: 100 * (v - start) / (end - start) for key, v in numbers(figure).items()}
        marks.append(
            {"start": start, "end": end, **{key: round(v, 1) for key, v in places.items()}}
        )
    return marks


def loss_curve(history: dict[str, list[Any]]) -> dict[str, Any]:
    losses = history["loss"]
    stride = math.ceil(len(losses) / _POINTS_ON_A_CURVE)
    train = [
        (min(start + stride, len(losses)), fmean(losses[start : start + stride]))
        for start in range(0, len(losses), stride)
    ]
    dev = [(point["step"], point["dev_loss"]) for point in history["dev"]]
    top = max(loss for _, loss in train + dev) or 1

    def placed(points: list[tuple[int, float]]) -> list[tuple[float, float]]:
        return [(round(100 * x / len(losses), 1), round(100 - 100 * y / top, 1)) for x, y in points]

    return {"train": placed(train), "dev": placed(dev), "top": top, "steps": len(losses)}
