"""The `cage-ray` command. Heavy imports wait until a command runs, to keep --help quick."""

import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any

import platformdirs
from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from cage_ray import __version__
from cage_ray.errors import (
    Failure,
    InfrastructureError,
    InputError,
    UnexpectedResult,
    as_failure,
    without_secrets,
)
from cage_ray.stages.settings import STAGES, Check, Explain, Export, Settings, describe_invalid

_STILL_RUNNING = 5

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
            from cage_ray.data.sources import open_questions
            from cage_ray.report.terminal import print_preview, print_stage
            from cage_ray.stages.execution import run_stage

            results = run_stage(settings).results
        (_print_json if as_json else print_stage)(results)
        if isinstance(settings, Explain) and settings.is_preview and not as_json:
            print_preview(open_questions(settings.out), results)

    command.__annotations__["settings"] = Annotated[kind, Parameter(name="*")]
    return command


for _order, (_name, _kind) in enumerate(STAGES.items()):
    app.command(_stage_command(_kind), name=_name, help=_kind.__doc__, sort_key=_order)


@app.command(help=Check.__doc__, sort_key=-1)
def check(
    settings: Annotated[Check, Parameter(name="*")],
    *,
    as_json: Annotated[bool, Parameter(name="--json", help="Print every row, as JSON.")] = False,
) -> None:
    with _running():
        from cage_ray.report.terminal import print_data
        from cage_ray.stages import tools

        questions, problems = tools.check(settings)
    if questions and as_json:
        for table in questions.tables():
            print("\n".join(json.dumps(row, default=str) for row in table.to_pylist()))
    elif questions:
        print_data(questions)
    if problems:
        failure = tools.bad_rows(settings, problems)
        if not settings.set_aside_bad_rows:
            raise failure
        print(failure, file=sys.stderr)


@app.command(help=Export.__doc__, sort_key=len(STAGES) - 0.5)
def export(settings: Annotated[Export, Parameter(name="*")], *, as_json: AsJson = False) -> None:
    with _running():
        from cage_ray.report.terminal import print_stage
        from cage_ray.stages import tools

        results = tools.export(settings)
    (_print_json if as_json else print_stage)(results)


@app.command(sort_key=len(STAGES))
def run(
    recipe: str,
    *,
    out: str | None = None,
    overrides: Annotated[list[str] | None, Parameter(name="--set")] = None,
    only: list[str] | None = None,
    dry_run: bool = False,
    run_id: str | None = None,
    fresh: bool = False,
    as_json: AsJson = False,
) -> None:
    """Run a recipe's stages in order, reusing those that are done.

    Args:
        recipe: A YAML file, or a shipped recipe: quickstart, compare, swagex, cage or best.
        out: A folder or s3:// address for the stages and the report. By default runs/RECIPE.
        overrides: VARIABLE=VALUE, STAGE.SETTING=VALUE or COMMAND.SETTING=VALUE. May be repeated.
        only: Run just the stages that match this name or pattern, and those that they need.
        dry_run: Check the recipe and show what would run.
        run_id: Also keep this run's status and results in OUT/runs/RUN_ID.
        fresh: Reuse only the work of this --run-id.
    """
    with _running():
        from cage_ray.recipes.planner import run_recipe
        from cage_ray.recipes.runs import out_folder
        from cage_ray.report.files import REPORT
        from cage_ray.report.terminal import print_recipe

        folder = out_folder(recipe, out)
        results = run_recipe(recipe, folder, overrides or (), dry_run, run_id, fresh, only or ())
    (_print_json if as_json else print_recipe)(results)
    if not (dry_run or as_json):
        print(f"The report is {folder / REPORT}")
    if results["unexpected"]:
        raise UnexpectedResult(" ".join(results["unexpected"]))


@app.command(sort_key=len(STAGES) + 1)
def status(
    uri: str,
    *,
    run_id: str | None = None,
    verify: bool = False,
    wait: bool = False,
    dead_seconds: float = 180,
    as_json: AsJson = False,
) -> None:
    """Show how a run is going, and exit with its own status: 5 while it is running.

    Args:
        uri: The --out of a recipe or a stage.
        run_id: That run, and not the latest.
        verify: Check every finished file against its manifest.
        wait: Return only when the run has ended or died.
        dead_seconds: The time without a heartbeat after which a run counts as dead.
    """
    with _running():
        from cage_ray.recipes.runs import look_at_run
        from cage_ray.report.terminal import print_status
        from cage_ray.store.address import Address

        found = look_at_run(Address.parse(uri), run_id, verify, wait, dead_seconds)
    (_print_json if as_json else print_status)(found.model_dump(mode="json"))
    sys.exit(_STILL_RUNNING if found.exit_status is None else found.exit_status)


@app.command(sort_key=len(STAGES) + 2)
def diff(first: str, second: str, *, as_json: AsJson = False) -> None:
    """Show which inputs, settings, versions and metrics changed between two runs.

    Args:
        first: The --out of a recipe or a stage, OUT/STAGE or OUT/runs/RUN_ID.
        second: Another.
    """
    with _running():
        from cage_ray.recipes.runs import differences
        from cage_ray.report.terminal import print_differences
        from cage_ray.store.address import Address

        results = {"changes": differences(Address.parse(first), Address.parse(second))}
    (_print_json if as_json else print_differences)(results)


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
        except Exception as error:
            if isinstance(failure := as_failure(error), InputError):
                raise failure from None
            with log.open("a") as file:
                file.write(without_secrets(traceback.format_exc()))
            raise InfrastructureError(f"{failure}\nThe log is {log}") from error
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
        _fail(InputError(describe_invalid(cause) if isinstance(cause, ValidationError) else error))
    except BrokenPipeError:  # As after `| head`. Python would try to flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Failure, KeyboardInterrupt) as error:
        _fail(as_failure(error))


def _fail(failure: Failure) -> None:
    print(f"cage-ray: {without_secrets(failure)}", file=sys.stderr)
    sys.exit(failure.exit_status)
