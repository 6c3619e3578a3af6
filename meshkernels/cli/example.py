"""`meshkernels example`."""

from importlib import resources
from pathlib import Path

import click

from meshkernels.cli.console import FILE_PATH, print_report
from meshkernels.errors import FileError
from meshkernels.io.atomic import make_directory, write_atomically

_FILENAMES = ("cortex.ply", "thickness.csv", "README.md", "LICENSE")


@click.command()
@click.argument("directory", type=FILE_PATH, default="assets")
def example(directory: Path) -> None:
    """Copy a cortex and observations of its thickness into DIRECTORY.  [default: assets]"""
    assets = resources.files("meshkernels.assets")
    files = {directory / name: assets.joinpath(name).read_bytes() for name in _FILENAMES}
    for path, contents in files.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == contents):
            raise FileError(f"{path} exists with other contents; pass another DIRECTORY")
    make_directory(directory)
    for path, contents in files.items():
        if not path.exists():
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(contents)
    print_report({}, [("wrote", f"{directory}: {', '.join(_FILENAMES)}")], as_json=False)
