"""A cache of results on disk, with which a rerun skips finished tasks."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from meshkernels import __version__
from meshkernels.io.atomic import write_atomically


def run_cached(
    cache_path: Path,
    compute_result: Callable[[], Any],
    settings: str,
    inputs: Sequence[Path] = (),
    outputs: Sequence[Path] = (),
) -> tuple[Any, bool]:
    """Return the JSON-serializable `compute_result()`, and whether it came from `cache_path`.

    An entry is valid while the release, `settings` and the files' contents are unchanged.
    """
    key = [__version__, settings, *map(_hash_file, inputs)]
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        entry = json.loads(cache_path.read_bytes())
        if entry["made_from"] == key and entry["outputs"] == [*map(_hash_file, outputs)]:
            return entry["result"], True
    result = compute_result()
    entry = {"result": result, "made_from": key, "outputs": [*map(_hash_file, outputs)]}
    with write_atomically(cache_path) as temporary_path:
        temporary_path.write_text(json.dumps(entry, indent=2), "utf-8")
    return result, False


def _hash_file(path: Path) -> str | None:
    with contextlib.suppress(OSError), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
    return None
