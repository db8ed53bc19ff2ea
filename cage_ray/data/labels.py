"""How a file writes its right answers: as letters, as their text, or as numbers from 0 or 1."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from string import ascii_uppercase as LETTERS

from cage_ray.errors import InputError

STYLES = {
    "letters": "letters",
    "text": "the answer's text",
    "from-0": "numbers from 0",
    "from-1": "numbers from 1",
}
_SPELLINGS = {
    "letters": {letter: index for index, letter in enumerate(LETTERS)},
    "from-0": {str(index): index for index in range(len(LETTERS))},
    "from-1": {str(index + 1): index for index in range(len(LETTERS))},
}
_ROWS_THAT_SETTLE = 1000


def choice_index(label: str, choices: Sequence[str], style: str) -> int | None:
    """None if the label names no choice in this style."""
    if style == "text":
        for fold in (str, str.strip, lambda text: text.strip().casefold()):
            if fold(label) in (folded := [fold(choice) for choice in choices]):
                return folded.index(fold(label))
        return None
    # pandas writes whole numbers as 1.0, once a column has a blank.
    index = _SPELLINGS[style].get(label.strip().upper().removesuffix(".0"), len(choices))
    return index if index < len(choices) else None


def settle_style(name: str, rows: Iterable[tuple[str, list[str]]], numbers: str | None) -> str:
    """The style that fits most labels. `numbers` is how the layout counts, if it is a known one."""
    styles = [numbers, "letters", "text"] if numbers else list(STYLES)
    fits: Counter[str] = Counter(dict.fromkeys(styles, 0))
    disagreeing = set()
    for count, (label, choices) in enumerate(rows, start=1):
        found = {style: choice_index(label, choices, style) for style in styles}
        fits.update(style for style in styles if found[style] is not None)
        disagreeing |= {(a, b) for a, b in combinations(styles, 2) if found[a] != found[b]}
        if count >= _ROWS_THAT_SETTLE and list(fits.values()).count(count) == 1:
            break
    best = [style for style in styles if fits[style] == max(fits.values())]
    if best[0] != numbers and fits[best[0]] and disagreeing & set(combinations(best, 2)):
        raise InputError(
            f"The labels of {name} could be {' or '.join(STYLES[style] for style in best)}. "
            f"Say which with {' or '.join(f'--labels {style}' for style in best)}."
        )
    return best[0]
