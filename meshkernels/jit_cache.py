"""An on-disk cache for compiled functions that is invalidated when any inlined code changes.

Numba checks only the file that defines a function, but machine code also contains subroutines,
intrinsics and constants from other modules. Here the cache file names contain a hash of that file
and of its transitive imports within the package.
"""

import hashlib
import inspect
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile

_PACKAGE_DIRECTORY = Path(__file__).parent
# Parsing each module with `ast` would add a tenth of a second to every start.
_FROM_IMPORT = re.compile(r"from meshkernels([\w.]*) import (\([^)]*\)|.*)")
_PLAIN_IMPORT = re.compile(r"import meshkernels([\w.]*)")
_KEY_PREFIX = "mk"
_KEY_DIGITS = 16


class _SourceFile(NamedTuple):
    digest: bytes
    imported_paths: frozenset[Path]


@cache
def _find_module(relative_name: str) -> Path | None:
    """Return the source file of `meshkernels<relative_name>`, or None if there is none."""
    stem = _PACKAGE_DIRECTORY.joinpath(*relative_name.split("."))
    for path in (stem / "__init__.py", stem.with_suffix(".py")):
        if path.is_file():
            return path
    return None


@cache
def _read_source(path: Path) -> _SourceFile:
    content = path.read_bytes()
    text = content.decode("utf-8")
    module_names = _PLAIN_IMPORT.findall(text)
    for module_name, imported_names in _FROM_IMPORT.findall(text):
        module_names.append(module_name)
        module_path = _find_module(module_name)
        if module_path is not None and module_path.name == "__init__.py":
            module_names += [f"{module_name}.{name}" for name in re.findall(r"\w+", imported_names)]
    imported_paths = frozenset(filter(None, map(_find_module, module_names)))
    return _SourceFile(hashlib.sha256(content).digest(), imported_paths)


def find_dependencies(path: Path) -> set[Path]:
    """Return `path` and the package's source files that it imports, directly or transitively."""
    dependencies = {path}
    unvisited = [path]
    while unvisited:
        new_paths = _read_source(unvisited.pop()).imported_paths - dependencies
        dependencies |= new_paths
        unvisited += new_paths
    return dependencies


@cache
def _compute_cache_key(path: Path) -> str:
    digests = sorted(_read_source(dependency).digest for dependency in find_dependencies(path))
    return _KEY_PREFIX + hashlib.sha256(b"".join(digests)).hexdigest()[:_KEY_DIGITS]


class _KeyedCacheImpl(CompileResultCacheImpl):
    """Adds the key to the file names. Numba's locators still choose the directory."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.source_path = Path(inspect.getfile(function))
        self.key = _compute_cache_key(self.source_path)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        # A key in the index file alone would not do: Numba writes a new index before it replaces
        # the data file, and another process could load the old machine code in between.
        return str(super().get_filename_base(f"{fullname}-{self.key}", abiflags))


class _UniquelyNamedCacheFile(IndexDataCacheFile):
    """Numba numbers data files in sequence, so two processes may give two signatures one file."""

    def _data_name(self, number: int) -> str:
        return str(super()._data_name(uuid.uuid4().int % 10**12))


class DependencyAwareCache(FunctionCache):
    """The cache of one compiled function. Saving deletes its module's outdated cache files."""

    _impl_class = _KeyedCacheImpl

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _UniquelyNamedCacheFile(
            self.cache_path, self._impl.filename_base, source_stamp
        )

    def save_overload(self, sig: Any, data: Any) -> None:
        # A full disk only costs a compilation in the next process.
        with suppress(OSError):
            super().save_overload(sig, data)
            self._delete_outdated_files()

    def _delete_outdated_files(self) -> None:
        pattern = f"{self._impl.source_path.stem}.*-{_KEY_PREFIX}*.nb[ic]"
        for path in Path(self.cache_path).glob(pattern):
            if self._impl.key not in path.name:
                path.unlink(missing_ok=True)
