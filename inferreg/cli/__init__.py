"""The `inferreg` command."""

from inferreg.cli.commands import app


def main() -> None:
    app(prog_name="inferreg")
