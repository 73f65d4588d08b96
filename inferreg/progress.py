"""Long work says what it is doing, and a terminal or a notebook shows that with the time so far."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

Show = Callable[[str], object]

_INTERVAL = 0.5  # seconds between lines

# A copy of the process that was made amid a line could inherit a lock that nothing will release.
not_while_forking = threading.Lock()


@dataclass
class Progress:
    step: str = "Starting"
    started: float = field(default_factory=time.monotonic)

    def line(self, now: float) -> str:
        return f"{self.step}: {now - self.started:,.0f} s so far"


watched: ContextVar[Progress | None] = ContextVar("watched", default=None)


def announce(step: str) -> None:
    if progress := watched.get():
        progress.step = step


@contextmanager
def _in_terminal() -> Iterator[Show]:
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda line: live.update(line, refresh=True)


@contextmanager
def _in_notebook() -> Iterator[Show]:
    """Not by rich, whose live display would need ipywidgets."""
    handle = sys.modules["IPython.display"].DisplayHandle()
    handle.display({"text/plain": ""}, raw=True)
    try:
        yield lambda line: handle.update({"text/plain": line}, raw=True)
    finally:
        handle.update({"text/plain": ""}, raw=True)


def _is_notebook() -> bool:
    shell = "IPython.display" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")


@contextmanager
def showing_progress(patience: float = 2) -> Iterator[None]:
    """After `patience` seconds, and erased at the end. A pipe or a user's thread gets none."""
    stream = sys.__stderr__  # unless the user has put something else in its place
    is_open = stream and stream is sys.stderr and not stream.closed
    is_seen = _is_notebook() or (is_open and sys.stderr.isatty())
    if watched.get() or not is_seen or threading.current_thread() is not threading.main_thread():
        yield
        return
    progress, finished = Progress(), threading.Event()

    def keep_showing() -> None:
        if finished.wait(patience):
            return
        with ExitStack() as stack:
            with not_while_forking:
                show = stack.enter_context(_in_notebook() if _is_notebook() else _in_terminal())
            while not finished.is_set():
                with not_while_forking:
                    show(progress.line(time.monotonic()))
                finished.wait(_INTERVAL)

    ticker = threading.Thread(target=keep_showing, daemon=True)
    token = watched.set(progress)
    ticker.start()
    try:
        yield
    finally:
        finished.set()
        ticker.join()
        watched.reset(token)
