"""SIGINT handling. Python's default handler runs only after compiled code returns."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


def exit_on_sigint() -> AbstractContextManager[None]:
    """Within this block, SIGINT terminates the process immediately. Only the command uses it."""
    return _replace_handler(signal.default_int_handler, signal.SIG_DFL)


def raise_on_sigint() -> AbstractContextManager[None]:
    """Within this block, SIGINT raises `KeyboardInterrupt`, so that cleanup code runs."""
    return _replace_handler(signal.SIG_DFL, signal.default_int_handler)


@contextmanager
def _replace_handler(expected_handler: Any, handler: Any) -> Iterator[None]:
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) != expected_handler:
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, expected_handler)
