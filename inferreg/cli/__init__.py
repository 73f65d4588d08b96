"""The `inferreg` command."""

from inferreg.cli.commands import app
from inferreg.cli.terminal import whole_process


def main() -> None:
    with whole_process():
        app(prog_name="inferreg")
