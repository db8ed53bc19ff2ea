"""What a person sees while a command runs. Whatever libraries print goes to a log file."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

_SECONDS_BETWEEN_LOGGED_LINES = 30
_BAR_FORMAT = "{l_bar}{bar}| {n}/{total} [{remaining} left, {rate_noinv_fmt}{postfix}]"

_screen: ContextVar[TextIO] = ContextVar("screen")

Listener = Callable[[int | None, int, str, str], None]
"""Takes how much is done, the total, their unit and a note."""
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def say(message: str) -> None:
    print(message, file=_screen.get(sys.stderr), flush=True)


@contextmanager
def chatter_to(log_path: Path) -> Iterator[None]:
    """Redirect file descriptors, so that native code and child processes are caught too."""
    log_path.parent.mkdir(parents=True, exist_ok=True)
    with (
        log_path.open("a") as log,
        os.fdopen(os.dup(1), "w") as results,
        os.fdopen(os.dup(2), "w") as screen,
    ):
        _point_streams_at(log, log)
        token = _screen.set(screen)
        try:
            yield
        finally:
            _screen.reset(token)
            _point_streams_at(results, screen)


def _point_streams_at(output: TextIO, errors: TextIO) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os.dup2(output.fileno(), 1)
    os.dup2(errors.fileno(), 2)


@contextmanager
def progress_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


class ProgressBar:
    """A bar with rate and time left. In a job's log, it is a plain line now and then."""

    def __init__(self, title: str, total: int, unit: str, done_before: int = 0) -> None:
        self._title, self._total, self._unit, self._done_before = title, total, unit, done_before
        self._stream = _screen.get(sys.stderr)
        self._first: tuple[float, int] | None = None
        self._shown_at = time.monotonic()
        self._line = self._shown = ""

    def update(self, done: int | None, note: str = "") -> None:
        """`done` is None until a worker is ready, which keeps start-up out of the rate."""
        now = time.monotonic()
        if done is None:
            self._line = f"{self._title}: starting workers"
        else:
            done += self._done_before
            self._first = self._first or (now, done)
            self._line = self._meter(done, now - self._first[0], self._first[1], note)
        if listener := _listener.get():
            listener(done, self._total, self._unit, note)
        if self._stream.isatty() or now - self._shown_at > _SECONDS_BETWEEN_LOGGED_LINES:
            self._show()

    def close(self) -> None:
        self._show()
        if self._stream.isatty():
            print(file=self._stream, flush=True)

    def _meter(self, done: int, elapsed: float, initial: int, note: str) -> str:
        columns = self._stream.isatty() and os.get_terminal_size(self._stream.fileno()).columns
        return tqdm.format_meter(
            done,
            self._total,
            elapsed,
            ncols=min(columns or 100, 120) - 1,
            prefix=self._title,
            unit=f" {self._unit}",
            bar_format=_BAR_FORMAT,
            postfix=note,
            initial=initial,
        )

    def _show(self) -> None:
        if self._line != self._shown:
            text = f"\r{self._line}\x1b[K" if self._stream.isatty() else f"{self._line}\n"
            print(text, end="", file=self._stream, flush=True)
        self._shown, self._shown_at = self._line, time.monotonic()
