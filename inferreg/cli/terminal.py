"""What surrounds every command: progress, notes and mistakes on stderr, and the exit status."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import typer

from inferreg import progress
from inferreg.errors import InferregError
from inferreg.notes import Note, collected
from inferreg.options.remedies import addressing

MISTAKE, DISAGREEMENT, INTERRUPTED = 2, 3, 130


def say(text: object) -> None:
    print(text, file=sys.stderr)


def write(text: str) -> None:
    """Results are UTF-8 whatever the locale, as a file of them would be."""
    typer.echo(text.encode("utf-8", "replace"), nl=False)


@contextmanager
def exit_status() -> Iterator[None]:
    try:
        yield
    except InferregError as error:
        say(f"Error: {error}")
        raise typer.Exit(MISTAKE) from None
    except MemoryError:
        say("Error: There is not enough memory. Use fewer terms, or fewer --models.")
        raise typer.Exit(MISTAKE) from None
    except KeyboardInterrupt:
        say("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    from inferreg.data.sources.source import use_cluster

    try:
        from distributed import Client
    except ImportError:
        raise InferregError("--scheduler needs Dask: install inferreg's extra 'dask'.") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InferregError(f"No Dask scheduler answers at '{address}': {error}") from None
    token = use_cluster.set(True)
    try:
        with client:
            yield
    finally:
        use_cluster.reset(token)


@contextmanager
def working(scheduler: str | None = None) -> Iterator[list[Note]]:
    """Shows progress on a terminal. Afterwards, prints each caution and each note in the list."""
    with ExitStack() as stack:
        notes = stack.enter_context(collected())
        stack.enter_context(addressing("shell"))
        if sys.stderr.isatty():
            from rich.console import Console

            status = stack.enter_context(Console(stderr=True).status("Starting"))
            stack.callback(progress.listener.reset, progress.listener.set(status.update))
        if scheduler:
            stack.enter_context(_cluster(scheduler))
        yield notes
    for note in dict.fromkeys(notes):
        say(note)
