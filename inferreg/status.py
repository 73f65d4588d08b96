"""A line of progress, in a terminal or a notebook, once work has taken a while."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

from inferreg.progress import Progress, watched

_INTERVAL = 0.5  # seconds between lines

# A copy of the process that was made amid a line could inherit a lock that nothing will release.
not_while_forking = threading.Lock()

F = TypeVar("F", bound=Callable[..., Any])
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


def _is_terminal() -> bool:
    """Not if the user has put something else in the place of standard error."""
    stream = sys.__stderr__
    return bool(stream and stream is sys.stderr and not stream.closed and stream.isatty())


def _is_notebook() -> bool:
    shell = "IPython.display" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")


def _keep_showing(progress: Progress, finished: threading.Event, patience: float) -> None:
    if finished.wait(patience):
        return
    with ExitStack() as stack:
        with not_while_forking:
            show = stack.enter_context(_in_notebook() if _is_notebook() else _in_terminal())
        while not finished.is_set():
            with not_while_forking:
                show(progress.line(time.monotonic()))
            finished.wait(_INTERVAL)


@contextmanager
def showing_progress(patience: float = 2) -> Iterator[None]:
    """After `patience` seconds, and erased at the end. A pipe or a user's thread gets none."""
    is_seen = _is_notebook() or _is_terminal()
    if watched.get() or not is_seen or threading.current_thread() is not threading.main_thread():
        yield
        return
    progress, finished = Progress(), threading.Event()
    ticker = threading.Thread(
        target=_keep_showing, args=(progress, finished, patience), daemon=True
    )
    token = watched.set(progress)
    ticker.start()
    try:
        yield
    finally:
        finished.set()
        ticker.join()
        watched.reset(token)


def with_progress(function: F) -> F:
    """Unlike a context manager as a decorator, it adds no frame that a warning could point at."""

    @wraps(function)
    def shown(*args: Any, **keywords: Any) -> Any:
        with showing_progress():
            return function(*args, **keywords)

    return cast(F, shown)
