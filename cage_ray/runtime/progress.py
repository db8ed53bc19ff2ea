"""Carries workers' progress to the driver, and ends work that has stopped making any."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, wait

import ray

from cage_ray.errors import InfrastructureError
from cage_ray.terminal import ProgressBar

Report = Callable[..., None]
"""Takes a part of the work, how much of it is done (None on taking it up), and maybe a note."""

MOST_RESTARTS = 5
"""Of one piece of work that gets no further."""

_SECONDS_BETWEEN_UPDATES = 1


class _Board:
    """Holds a total for each part, so that work which is redone is not counted twice."""

    def __init__(self) -> None:
        self._done: dict[str, int] = {}
        self._starts: Counter[str] = Counter()
        self._note, self._reports, self._looping = "", 0, ""

    def set(self, part: str, done: int | None, note: str = "") -> None:
        self._reports += 1
        if done is not None:
            self._done[part], self._note = done, note
            return
        self._starts[part] += 1
        if self._starts[part] > MOST_RESTARTS + 1:
            self._looping = part

    def read(self) -> tuple[int | None, str, int, str]:
        done = sum(self._done.values()) if self._done else None
        return done, self._note, self._reports, self._looping


def run_with_progress[Result](
    work: Callable[[Report], Result], bar: ProgressBar, stall_seconds: float
) -> Result:
    """`work` runs off the main thread, where Ray Train cannot take over Ctrl-C."""
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    board = ray.remote(num_cpus=0, label_selector=here)(_Board).remote()
    outcome: Future[Result] = Future()

    def report(*progress: object) -> None:
        board.set.remote(*progress)

    def run() -> None:
        try:
            outcome.set_result(work(report))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    seen, seen_at = 0, time.monotonic()
    while not outcome.done():
        wait([outcome], timeout=_SECONDS_BETWEEN_UPDATES)
        done, note, reports, looping = ray.get(board.read.remote())
        bar.update(done, note)
        if reports > seen:
            seen, seen_at = reports, time.monotonic()
        if looping:
            raise InfrastructureError(
                f"Workers died {MOST_RESTARTS + 1} times on {looping}. "
                "If their nodes are short of memory, lower --batch-tokens or --workers."
            )
        if time.monotonic() - seen_at > stall_seconds and not outcome.done():
            raise InfrastructureError(
                f"No worker has made progress for {stall_seconds:.0f} s. "
                "Check the nodes and the store, or raise --stall-seconds."
            )
    return outcome.result()
