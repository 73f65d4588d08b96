"""The `inferreg` command."""

from inferreg.cli.commands import app
from inferreg.cli.terminal import whole_process


def main() -> None:
    with whole_process():
        # On Windows, typer would take a formula such as y~a*b for a pattern of file names.
        app(prog_name="inferreg", windows_expand_args=False)
