"""The `cage-ray` command. Heavy imports wait until a command runs, to keep --help quick."""

import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import PurePath
from typing import Annotated, Any

import platformdirs
from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from cage_ray import __version__
from cage_ray.errors import InfrastructureError, InputError
from cage_ray.stages.settings import STAGES, Settings, describe_invalid

_BAD_INPUT, _INFRASTRUCTURE, _INTERRUPTED = 2, 3, 130

AsJson = Annotated[bool, Parameter(name="--json", help="Print the results as JSON.")]

app = App(
    name="cage-ray",
    help="Teach language models to explain commonsense answers, and measure whether it helps.",
    help_format="plaintext",
    version=__version__,
    default_parameter=Parameter(negative=()),
)


def _stage_command(kind: type[Settings]) -> Callable[..., None]:
    def command(settings: Settings, *, as_json: AsJson = False) -> None:
        with _running():
            from cage_ray.report.tables import print_stage
            from cage_ray.stages.execution import run_stage

            results = run_stage(settings).results
        (_print_json if as_json else print_stage)(results)

    command.__annotations__["settings"] = Annotated[kind, Parameter(name="*")]
    return command


for _order, (_name, _kind) in enumerate(STAGES.items()):
    app.command(_stage_command(_kind), name=_name, help=_kind.__doc__, sort_key=_order)


@app.command(sort_key=len(STAGES))
def run(
    recipe: str,
    *,
    out: str | None = None,
    overrides: Annotated[list[str] | None, Parameter(name="--set")] = None,
    dry_run: bool = False,
    as_json: AsJson = False,
) -> None:
    """Run a recipe's stages in order, reusing those that are done.

    Args:
        recipe: A YAML file, or the name of a shipped recipe: quickstart.
        out: A folder or s3:// address for the stages and results.json. By default runs/RECIPE.
        overrides: VARIABLE=VALUE or STAGE.SETTING=VALUE. May be repeated.
        dry_run: Check the recipe and show what would run.
    """
    with _running():
        from cage_ray.recipes.planner import run_recipe
        from cage_ray.recipes.recipe import load_recipe
        from cage_ray.report.tables import print_recipe
        from cage_ray.store.address import Address

        folder = Address.parse(out or f"runs/{PurePath(recipe).stem}")
        results = run_recipe(load_recipe(recipe, overrides or ()), folder, dry_run)
    (_print_json if as_json else print_recipe)(results)


def _print_json(results: dict[str, Any]) -> None:
    print(json.dumps(results, indent=2))


@contextmanager
def _running() -> Iterator[None]:
    """Sends chatter to a log, and stops a private Ray however the command ends."""
    from cage_ray.runtime.cluster import disconnect
    from cage_ray.terminal import chatter_to

    name = f"{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}.log"
    log = platformdirs.user_log_path("cage-ray") / name
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with chatter_to(log):
        try:
            yield
        except InputError:
            raise
        except (PermissionError, NotADirectoryError) as error:
            raise InputError(f"{error}. Check the address, and your access to it.") from error
        except Exception as error:
            traceback.print_exc()
            known = isinstance(error, InfrastructureError)
            cause = str(error) if known else f"{type(error).__name__}: {error}".strip()
            raise InfrastructureError(f"{cause.splitlines()[-1]}\nThe log is {log}") from error
        finally:
            # A second Ctrl-C must not leave Ray half stopped.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            disconnect()
            signal.signal(signal.SIGINT, handler)
    if not log.stat().st_size:
        log.unlink()


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        command(*bound.args, **bound.kwargs)
    except CycloptsError as error:
        cause = error.__cause__
        _fail(describe_invalid(cause) if isinstance(cause, ValidationError) else error, _BAD_INPUT)
    except InputError as error:
        _fail(error, _BAD_INPUT)
    except InfrastructureError as error:
        _fail(error, _INFRASTRUCTURE)
    except KeyboardInterrupt:
        _fail("Interrupted. The same command resumes.", _INTERRUPTED)


def _fail(message: object, status: int) -> None:
    print(f"cage-ray: {message}", file=sys.stderr)
    sys.exit(status)
