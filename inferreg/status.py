"""A line of progress, in a terminal or a notebook, once work has taken a while."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from inferreg.progress import Progress, watched

_PATIENCE, _INTERVAL = 2.0, 0.5  # seconds before the first line, and between lines

Show = Callable[[str], object]


@contextmanager
def _in_terminal() -> Iterator[Show]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(stderr=True)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda line: live.update(Text(line), refresh=True)


@contextmanager
def _in_notebook() -> Iterator[Show]:
    handle = sys.modules["IPython.display"].DisplayHandle()
    handle.display({"text/plain": ""}, raw=True)
    try:
        yield lambda line: handle.update({"text/plain": line}, raw=True)
    finally:
        handle.update({"text/plain": ""}, raw=True)


def _is_notebook() -> bool:
    shell = "IPython.display" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")


def _keep_showing(progress: Progress, finished: threading.Event) -> None:
    if finished.wait(_PATIENCE):
        return
    with _in_notebook() if _is_notebook() else _in_terminal() as show:
        show(progress.line(time.monotonic()))
        while not finished.wait(_INTERVAL):
            show(progress.line(time.monotonic()))


@contextmanager
def showing_progress() -> Iterator[None]:
    """The line is erased at the end. A pipe, a log or a thread of the user's gets none."""
    is_seen = _is_notebook() or bool(sys.stderr and sys.stderr.isatty())
    if watched.get() or not is_seen or threading.current_thread() is not threading.main_thread():
        yield
        return
    progress, finished = Progress(), threading.Event()
    ticker = threading.Thread(target=_keep_showing, args=(progress, finished), daemon=True)
    token = watched.set(progress)
    ticker.start()
    try:
        yield
    finally:
        finished.set()
        ticker.join()
        watched.reset(token)
