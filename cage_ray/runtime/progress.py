"""Carries workers' progress to the driver's progress bar."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing
from typing import Any, TypeVar

import ray

from cage_ray.terminal import ProgressBar

Result = TypeVar("Result")
Report = Callable[..., None]
"""Takes a part of the work, how much of that part is done, and optionally a note."""

_SECONDS_BETWEEN_UPDATES = 1


class _Board:
    """Holds a total for each part, so that work which is redone is not counted twice."""

    def __init__(self) -> None:
        self._done: dict[str, int] = {}
        self._note = ""

    def set(self, part: str, done: int, note: str = "") -> None:
        self._done[part], self._note = done, note

    def read(self) -> tuple[int | None, str]:
        return sum(self._done.values()) if self._done else None, self._note


def run_with_progress(work: Callable[[Report], Result], bar: ProgressBar) -> Result:
    """`work` runs off the main thread, where Ray Train cannot take over Ctrl-C."""
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    board = ray.remote(num_cpus=0, label_selector=here)(_Board).remote()
    outcome: Future[Result] = Future()

    def report(*progress: Any) -> None:
        board.set.remote(*progress)

    def run() -> None:
        try:
            outcome.set_result(work(report))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    with closing(bar):
        while not outcome.done():
            wait([outcome], timeout=_SECONDS_BETWEEN_UPDATES)
            bar.update(*ray.get(board.read.remote()))
    return outcome.result()
