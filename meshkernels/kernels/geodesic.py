"""A semidefinite approximation to the Matérn formula of the geodesic distance."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from meshkernels.arrays import Array
from meshkernels.kernels.base import Kernel
from meshkernels.kernels.hyperparameters import (
    SMOOTHNESS,
    Hyperparameter,
    HyperparameterSpec,
    make_lengthscale_parameter,
)
from meshkernels.kernels.operator import FeatureOperator
from meshkernels.kernels.radial_table import RadialTable, make_matern_table
from meshkernels.linalg.nystrom import compute_spectral_whitener
from meshkernels.memory import require_memory
from meshkernels.progress import track_progress
from meshkernels.spaces.base import Space
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.sites import Sites
from meshkernels.validation import as_count

# On an analytic space, each landmark is chosen among this many random points.
_CANDIDATES_PER_LANDMARK = 20


class _Selection(NamedTuple):
    candidates: Sites
    indices: Array
    distances: Array
    """From each landmark to each candidate."""


class _Landmarks:
    """Landmarks by farthest-point sampling, which is done on first use."""

    def __init__(self, space: Space, max_count: int) -> None:
        self._space = space
        self._max_count = max_count

    @cached_property
    def _selection(self) -> _Selection:
        space = self._space
        candidates = space.make_covering_sites(_CANDIDATES_PER_LANDMARK * self._max_count)
        shape = min(self._max_count, len(candidates)), len(candidates)
        require_memory(8 * shape[0] * shape[1], "the landmarks' distances", "use fewer landmarks")
        distances = np.empty(shape)
        indices = []
        nearest_distances = np.where(candidates.valid, np.inf, 0)
        for step in track_progress(range(len(distances)), "Landmarks"):
            if nearest_distances.max() == 0:
                break
            indices.append(nearest_distances.argmax())
            distances[step] = space.distance(candidates[np.array(indices[-1:])], candidates)[0]
            nearest_distances = np.fmin(nearest_distances, distances[step])
        return _Selection(candidates, np.array(indices), distances[: len(indices)])

    def __len__(self) -> int:
        return len(self._selection.indices)

    def compute_pairwise_distances(self) -> Array:
        """Return the symmetrized distances between the landmarks."""
        distances = self._selection.distances[:, self._selection.indices]
        return (distances + distances.T) / 2

    @cached_property
    def covering_radius(self) -> float:
        """The largest distance from a point to the nearest landmark on its component."""
        nearest_distances = self._selection.distances.min(axis=0)
        return float(nearest_distances[np.isfinite(nearest_distances)].max())

    def compute_distances(self, sites: Sites) -> Array:
        """Return the distances (site_count, landmark_count)."""
        candidates, indices, distances = self._selection
        if not isinstance(self._space, DiscreteSpace):
            return self._space.distance(sites, candidates[indices])
        weights = self._space.get_vertex_weights(sites)
        vertices = np.unique(weights.indices)
        return weights[:, vertices] @ distances[:, vertices].T


class GeodesicMatern(FeatureOperator, Kernel):
    """The Euclidean Matérn formula applied to the geodesic distance.

    On a curved space that formula is not semidefinite. So it is replaced by Nyström features on the
    positive eigenvalues of evenly spaced landmarks, normalized to have `variance` everywhere.

    Parameters
    ----------
    space : Space
        The domain.
    nu, lengthscale, variance : float, Prior or None
        As for `Matern`.
    landmarks : int
        The number of landmarks. The kernel has no variance at scales finer than their spacing.
    """

    _transient_attributes = ("_feature_map",)

    def __init__(
        self,
        space: Space,
        nu: HyperparameterSpec = None,
        lengthscale: HyperparameterSpec = None,
        variance: HyperparameterSpec = None,
        *,
        landmarks: int = 400,
    ) -> None:
        super().__init__(space, nu=nu, lengthscale=lengthscale, variance=variance)
        self.landmarks = as_count(landmarks, "landmarks")
        self._landmarks = _Landmarks(space, landmarks)

    def with_space(self, space: Space) -> Self:
        other = super().with_space(space)
        vars(other)["_landmarks"] = _Landmarks(space, self.landmarks)
        return other

    def get_arguments(self) -> dict[str, Any]:
        return {**super().get_arguments(), "landmarks": self.landmarks}

    def describe_hyperparameters(self, observed: Sites) -> list[Hyperparameter]:
        min_lengthscale = self._landmarks.covering_radius
        return [SMOOTHNESS, make_lengthscale_parameter(self.space, observed, min_lengthscale)]

    @cached_property
    def _feature_map(self) -> tuple[RadialTable, Array]:
        profile = make_matern_table(self.get_value("nu")).rescale(self.get_value("lengthscale"))
        gram = profile(self._landmarks.compute_pairwise_distances() ** 2)
        return profile, compute_spectral_whitener(gram)

    @property
    def width(self) -> int:
        return len(self._landmarks)

    def features(self, x: Sites) -> Array:
        profile, whitener = self._feature_map
        features = profile(self._landmarks.compute_distances(x) ** 2) @ whitener
        norms = np.linalg.norm(features, axis=1, keepdims=True)
        return features * np.sqrt(self.get_value("variance")) / np.where(norms > 0, norms, np.inf)
