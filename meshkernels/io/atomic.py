"""Atomic file writes, and the checks on an output path that precede them."""

import os
import secrets
import shutil
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from meshkernels.errors import FileError
from meshkernels.signals import raise_on_sigint

_ACL_ATTRIBUTE = "system.posix_acl_access"


def check_suffix(path: Path, suffixes: Collection[str], determiner: str = "the") -> None:
    """Raise `FileError` unless the suffix of `path`, in lower case, is in `suffixes`."""
    if path.suffix.lower() not in suffixes:
        quantifier = "one of " if len(suffixes) > 1 else ""
        raise FileError(f"{path}: {determiner} suffix must be {quantifier}{', '.join(suffixes)}")


def check_output(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Raise `FileError` if `path` is not writable, or is the same file as one of `inputs`."""
    if path.exists():
        if not path.is_file():
            raise FileError(f"{path} is not an ordinary file; give a file name")
        if any(source and source.exists() and path.samefile(source) for source in inputs):
            raise FileError(f"{path} is an input; write to another file")
        if not os.access(path, os.W_OK):
            raise FileError(f"{path} is read-only; write to another file")
    with _create_temporary_directory(path):
        pass


def make_directory(path: Path) -> None:
    """Create the directory `path` and its parents, unless they exist."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"{path} cannot be created as a directory: {error.strerror}") from error


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` if the block succeeds.

    The temporary file has all the suffixes of `path`, in lower case, since some writers read them.
    A new output has the permissions of any new file in its directory; a replaced one keeps its own.
    """
    with _create_temporary_directory(path) as directory:
        temporary_path = directory / f"_{''.join(path.suffixes).lower()}"
        yield temporary_path
        with temporary_path.open("r+b") as stream:
            os.fsync(stream.fileno())
        if path.exists():
            _copy_permissions(path, temporary_path)
        temporary_path.replace(path.resolve())


@contextmanager
def _create_temporary_directory(path: Path) -> Iterator[Path]:
    """Yield a new directory beside `path`, in which an incomplete file matches no `*.suffix`."""
    try:
        directory = path.resolve().parent / f".meshkernels-{secrets.token_hex(6)}"
        # `tempfile` always uses mode 0o700. On Windows that sets an owner-only ACL, which files
        # inherit. On POSIX they do not, and it hides the new contents of a private file.
        is_private = sys.platform != "win32" and path.exists()
        with raise_on_sigint():
            directory.mkdir(0o700 if is_private else 0o777)
            try:
                yield directory
            finally:
                shutil.rmtree(directory, ignore_errors=True)
    except OSError as error:
        raise FileError(f"{path} cannot be written: {error.strerror or error}") from error


def _copy_permissions(source: Path, target: Path) -> None:
    """Copy the mode and, where the system allows it, the owner, the group and the ACL."""
    source_status = source.stat()
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(target, -1, source_status.st_gid)
    if sys.platform == "linux":
        with suppress(OSError):
            _copy_acl(source, target)
    # Some file systems have fixed modes, and reject every `chmod`.
    if target.stat().st_mode != source_status.st_mode:
        target.chmod(stat.S_IMODE(source_status.st_mode))
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(target, source_status.st_uid, -1)


def _copy_acl(source: Path, target: Path) -> None:
    if _ACL_ATTRIBUTE in os.listxattr(source):
        os.setxattr(target, _ACL_ATTRIBUTE, os.getxattr(source, _ACL_ATTRIBUTE))
    else:
        os.removexattr(target, _ACL_ATTRIBUTE)
