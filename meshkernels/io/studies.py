"""Convergence studies as tables."""

from pathlib import Path

from meshkernels.convergence.study import Study
from meshkernels.io.atomic import check_output, check_suffix
from meshkernels.io.files import FileName
from meshkernels.io.formats.csv import save_rows


def check_table_path(path: Path) -> None:
    """Raise the errors of `save_studies` that depend only on `path`."""
    check_suffix(path, [".csv"])
    check_output(path)


def save_studies(path: FileName, *studies: Study) -> None:
    """Write convergence studies atomically, with a row for each run and a column for each measure.

    Parameters
    ----------
    path : path-like
        The `.csv` file.
    *studies : Study
        Results of `converge`.

    Raises
    ------
    FileError
        If `path` has another suffix or cannot be written.
    """
    path = Path(path).expanduser()
    check_table_path(path)
    rows = []
    for study in studies:
        labels = {"space": repr(study.space), "discretisation": study.discretisation}
        columns = {
            "size": study.sizes,
            "spacing": study.spacings,
            "seed": study.seeds,
            **study.errors,
        }
        for run in range(len(study.sizes)):
            rows.append(labels | {name: values[run].item() for name, values in columns.items()})
    save_rows(path, rows)
