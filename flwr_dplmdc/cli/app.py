"""The list of commands."""

from typing import Annotated

import typer

from flwr_dplmdc import __version__
from flwr_dplmdc.cli.adapt import adapt
from flwr_dplmdc.cli.check import check
from flwr_dplmdc.cli.demo import demo
from flwr_dplmdc.cli.evaluate import evaluate
from flwr_dplmdc.cli.explain import explain
from flwr_dplmdc.cli.fit import fit
from flwr_dplmdc.cli.host import host
from flwr_dplmdc.cli.join import join
from flwr_dplmdc.cli.new import new
from flwr_dplmdc.cli.predict import predict
from flwr_dplmdc.cli.recover import recover
from flwr_dplmdc.cli.review import review

app = typer.Typer(
    rich_markup_mode="markdown",
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo,
    check,
    fit,
    host,
    join,
    adapt,
    predict,
    recover,
    review,
    explain,
    evaluate,
    new,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"dplmdc {__version__}")
        raise typer.Exit


@app.callback()
def _dplmdc(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Learn several label columns from ambiguous labels, across sites that keep their rows.

    A label cell is exact (granite), ambiguous (granite|basalt) or blank.
    Start with `dplmdc demo`.
    """
