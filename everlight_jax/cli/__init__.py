"""The `everlight` command.

Each subcommand is a function in its own module. It imports JAX and NumPy inside its body, so that
`--help` is instant, and reports a failure by raising one of the errors in `errors.py`.
"""

import gc
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from everlight_jax.cache import use_compilation_cache
from everlight_jax.cli import (
    dataset,
    edit,
    estimate,
    evaluate,
    export,
    fit,
    guides,
    serve,
    train,
    weights,
)
from everlight_jax.cli.terminal import report_error, report_warning
from everlight_jax.errors import EverLightError, UsageError

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    # Plain help appears in a third of the time.
    rich_markup_mode=None,
)

# Commands, in the order that --help lists them.
app.command()(estimate.estimate)
app.command()(edit.edit)
app.command()(serve.serve)
app.command()(export.export)
app.command()(fit.fit)
app.add_typer(dataset.app, name="dataset")
app.command()(train.train)
app.command()(guides.guides)
app.command()(weights.weights)
app.command()(evaluate.evaluate)


@app.callback(invoke_without_command=True)
def everlight(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """An editable HDR environment map from one photo."""
    if version:
        from importlib import metadata

        typer.echo(f"everlight {metadata.version('everlight-jax')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(2)
    use_compilation_cache()


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status: 1 if an input failed, 2 for a wrong call."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # No file's name is worth a crash.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: report_warning(message)
            status = app(arguments, prog_name="everlight", standalone_mode=False)
        return status if isinstance(status, int) else 0
    except UsageError as error:
        report_error(error)
        return 2
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f" See '{context.command_path} --help'." if context else ""
        report_error(f"{error.format_message().rstrip('.')}.{hint}")
        return error.exit_code
    except (EverLightError, OSError) as error:
        report_error(error)
        return 1


def run() -> NoReturn:
    # Importing and tracing make millions of objects, which the collector would keep searching.
    gc.set_threshold(20_000, 20, 100)
    sys.exit(main())
