"""What surrounds every command: progress, notes and mistakes on stderr, and the exit status."""

import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import typer

from inferreg.formatting import PLAINLY, escaped
from inferreg.notes import InferregError, Note, addressing, collected
from inferreg.parallel import forking_allowed
from inferreg.progress import showing_progress

MISTAKE, DISAGREEMENT, INTERRUPTED = 2, 3, 130
_NEW_OBJECTS = 100_000  # between collections of garbage; at the usual 700 they slow the imports


def say(text: object) -> None:
    print(escaped(str(text)), file=sys.stderr)


def write(text: str) -> None:
    """A terminal gets its own encoding. A file or a pipe gets UTF-8, whatever the locale."""
    encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
    left = memoryview(escaped(text).encode(encoding, PLAINLY))
    while left:  # an unbuffered stream takes only as much as there is room for
        left = left[sys.stdout.buffer.write(left) :]
    sys.stdout.buffer.flush()


def _stop(number: int, frame: object) -> None:
    raise SystemExit(128 + number)


@contextmanager
def whole_process() -> Iterator[None]:
    """A request to stop unwinds as Ctrl-C does, removing temporary files. A full disk is said."""
    for number in (n for n in signal.Signals if n.name in ("SIGTERM", "SIGHUP")):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup has it ignored
            signal.signal(number, _stop)
    for stream in (s for s in (sys.stdout, sys.stderr) if isinstance(s, io.TextIOWrapper)):
        stream.reconfigure(errors=PLAINLY)
    forking_allowed.set(True)
    gc.set_threshold(_NEW_OBJECTS)
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        say(f"Error: The output cannot be written: {error.strerror}.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush fails
        raise SystemExit(MISTAKE) from None
    finally:
        gc.freeze()  # or the exit would search every library's objects for garbage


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
    forking_allowed.set(False)  # a copy would share the client's connections
    try:
        with client:
            yield
    finally:
        use_cluster.reset(token)


@contextmanager
def working(scheduler: str | None = None) -> Iterator[list[Note]]:
    """Shows progress on a terminal. Afterwards, prints each caution and each note in the list."""
    cluster = _cluster(scheduler) if scheduler else nullcontext()
    with collected() as notes, addressing("shell"), showing_progress(patience=1), cluster:
        yield notes
    for note in dict.fromkeys(notes):
        say(note)
