"""Progress bars for long loops. They are off unless a caller asks for them."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_is_enabled = ContextVar("shown", default=False)


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    """Report the progress of long steps on standard error, within a `with` block.

    A terminal shows progress bars. Any other stream gets one line for each step.

    Parameters
    ----------
    shown : bool, default=True
        Whether to report progress.

    Yields
    ------
    None
        The block runs with the setting applied.
    """
    token = _is_enabled.set(shown)
    try:
        yield
    finally:
        _is_enabled.reset(token)


def track_progress[Item](
    items: Iterable[Item], label: str | None, total: int | None = None
) -> Iterable[Item]:
    """Return `items`, wrapped in a progress bar named `label` if progress is enabled."""
    if label is None or not _is_enabled.get():
        return items
    if not sys.stderr.isatty():
        print(f"{label}...", file=sys.stderr)
        return items
    return tqdm(items, desc=label, total=total, leave=False)
