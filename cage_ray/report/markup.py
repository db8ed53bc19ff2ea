"""Tables as Markdown and as LaTeX, in which their text stays text."""

import re
from collections.abc import Sequence

from cage_ray.report.tables import Table

_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|&$~]")
_LATEX_SIGNS = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # After a line's \\, a bracket or a star would be read as its argument.
    | {sign: f"{{{sign}}}" for sign in "[*"}
    | {
        sign: f"\\text{name}{{}}"
        for sign, name in zip(
            "\\~^<>|",
            ["backslash", "asciitilde", "asciicircum", "less", "greater", "bar"],
            strict=True,
        )
    }
)


def _markdown(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_SIGNS)


def as_markdown(tables: Sequence[Table], level: int = 2) -> str:
    parts = []
    for table in tables:
        lines = [table.header, ["---"] * len(table.header), *table.rows]
        body = "\n".join(f"| {' | '.join(map(_markdown, cells))} |" for cells in lines)
        parts += [f"{'#' * level} {_markdown(table.title)}", body, *map(_markdown, table.footnotes)]
    return "\n\n".join(parts) + "\n"


def as_latex(tables: Sequence[Table]) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        header, *rows = (
            " & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows)
        )
        lines += ["", r"\begin{table}", r"\centering\small", rf"\caption{{{_latex(table.title)}}}"]
        lines += [rf"\begin{{tabular}}{{{'l' * len(table.header)}}}", r"\toprule", header]
        lines += [r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        lines += [*(rf"\par {_latex(text)}" for text in table.footnotes), r"\end{table}"]
    return "\n".join(lines) + "\n"
