"""Spectra in NumPy archives, each tied to the space that it was computed on."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.adjacency import scatter_matrix
from meshkernels.io.files import FileName, wrap_read_errors
from meshkernels.io.formats.npz import read_versioned, write_versioned
from meshkernels.linalg.eigen.driver import are_eigenpairs
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.graph import Graph, Laplacian, make_unchecked_graph
from meshkernels.spaces.neighbor_graph import NeighborGraph
from meshkernels.spaces.spectrum import Spectrum
from meshkernels.validation import as_float_array, check_choice

_VERSION = 1


def save_spectrum(path: FileName, spectrum: Spectrum) -> None:
    """Write a spectrum atomically, with arrays named `values` and `vectors`.

    Parameters
    ----------
    path : path-like
        The `.npz` file.
    spectrum : Spectrum
        Eigenpairs of a mesh, cloud or graph.

    Raises
    ------
    InputError
        If the spectrum is of an analytic space, or `path` cannot be written.
    """
    path = Path(path).expanduser()
    space = spectrum.space
    if not isinstance(space, DiscreteSpace):
        raise InputError(f"{space!r} has no vertices, and its analytic spectrum needs no file")
    labels = {"space": np.array(space.fingerprint), "mass": np.array(spectrum.mass)}
    arrays = labels | {"values": spectrum.values, "vectors": spectrum.vectors}
    write_versioned(path, "spectrum", _VERSION, arrays, space.source)


def load_spectrum(path: FileName, space: DiscreteSpace) -> Spectrum:
    """Read a spectrum, and cache it on its space for later requests.

    Parameters
    ----------
    path : path-like
        The file that `save_spectrum` wrote.
    space : Mesh, PointCloud or Graph
        The space that the spectrum was computed on, with the same settings.

    Returns
    -------
    Spectrum
        The stored eigenpairs.

    Raises
    ------
    FileError
        If the file is not a spectrum of `space`.
    """
    path = Path(path).expanduser()
    with wrap_read_errors(path):
        arrays: Mapping[str, Array] = read_versioned(path, "spectrum", _VERSION)
        if type(space) is Graph and str(arrays["space"]) != space.fingerprint:
            arrays = _drop_unnamed_nodes(arrays, space)
        if (
            isinstance(space, NeighborGraph)
            and space.has_repeats
            and not _matches_space(arrays, space)
        ):
            space = _find_unmerged_graph(arrays, space)
        if not isinstance(space, DiscreteSpace) or not _matches_space(arrays, space):
            raise InputError(f"the spectrum is of another space, or other settings, than {space!r}")
        values, vectors = _extract_eigenpairs(arrays, space)
        mass = arrays["mass"].item()
        check_choice(mass, "mass", ("lumped", "consistent"))
    spectrum = space.make_spectrum(values, vectors, mass)
    space.cache_spectrum(spectrum)
    return spectrum


def _drop_unnamed_nodes(arrays: Mapping[str, Array], graph: Graph) -> Mapping[str, Array]:
    """Convert a spectrum in which each integer that an edge list omits is an isolated node.

    The `arrays` of any other spectrum are returned unchanged.
    """
    row_count = len(arrays["vectors"])
    rows = np.array([label for label in graph.nodes if isinstance(label, int) and label >= 0])
    if len(rows) != graph.size or rows.max() + 1 != row_count:
        return arrays
    adjacency = scatter_matrix(graph.adjacency, rows, row_count)
    padded_graph = make_unchecked_graph(adjacency, cast("Laplacian", graph.laplacian))
    if str(arrays["space"]) != padded_graph.fingerprint:
        return arrays
    vectors = arrays["vectors"][rows]
    # Each eigenvector is supported on one component.
    is_retained = vectors[graph.used].any(axis=0)
    if not is_retained.any():
        raise InputError(f"every stored mode is on an unused node of {graph!r}; compute it again")
    return {
        "space": np.array(graph.fingerprint),
        "mass": arrays["mass"],
        "values": arrays["values"][is_retained],
        "vectors": vectors[:, is_retained],
    }


def _find_unmerged_graph(arrays: Mapping[str, Array], graph: NeighborGraph) -> NeighborGraph:
    """Return the graph with a node for each repeated row if `arrays` match it, else `graph`."""
    if len(arrays["vectors"]) == graph.size:
        with suppress(InputError):
            unmerged_graph = graph.split_repeats()
            if _matches_space(arrays, unmerged_graph):
                return unmerged_graph
    return graph


def _matches_space(arrays: Mapping[str, Array], space: DiscreteSpace) -> bool:
    if str(arrays["space"]) == space.fingerprint:
        return True
    # The last bits of weights that come from points depend on the processor.
    return (
        isinstance(space, NeighborGraph)
        and len(arrays["vectors"]) == space.size
        and are_eigenpairs(space.pencil, *_extract_eigenpairs(arrays, space))
    )


def _extract_eigenpairs(arrays: Mapping[str, Array], space: DiscreteSpace) -> tuple[Array, Array]:
    """Return the eigenvalues, and the eigenvectors restricted to the unknowns."""
    values = as_float_array(arrays["values"], "values")
    vectors = (
        arrays["vectors"].reshape(space.size, len(values))[space.free].astype(float, copy=False)
    )
    vectors /= space.prolongation[space.free].diagonal()[:, None]
    return values, vectors
