"""The factors on standard deviations that model files of versions 2 to 4 hold."""

from dataclasses import dataclass

import numpy as np
from scipy import spatial

from meshkernels.gp.scale_field import LogNormal, ScaleField
from meshkernels.parallel.threads import get_thread_count
from meshkernels.spaces.sites import Sites

# A shortest path counts instead of the chord where it is over this many times as long.
_MAX_STRETCH_FACTOR = 2


@dataclass(frozen=True, eq=False)
class StoredInflation(ScaleField):
    """`factor` everywhere, times one that grows linearly with the distance from `observed`.

    That one is 1 up to the distance `start`, and `far_factor` from `end` on.
    """

    observed: Sites
    factor: float
    far_factor: float
    start: float
    end: float

    def __call__(self, sites: Sites) -> LogNormal:
        factors = np.full(len(sites), self.factor)
        if self.far_factor != 1:
            space = sites.space
            tree = spatial.KDTree(np.unique(space.get_search_coordinates(self.observed), axis=0))
            coordinates = space.get_search_coordinates(sites)
            chords = tree.query(
                coordinates, distance_upper_bound=self.end, workers=get_thread_count()
            )[0]
            limit = _MAX_STRETCH_FACTOR * self.end
            path_lengths = space.make_path_length_function(self.observed, limit)(sites)
            distances = np.maximum(chords, path_lengths / _MAX_STRETCH_FACTOR)
            factors *= np.interp(distances, [self.start, self.end], [1, self.far_factor])
        return LogNormal(2 * np.log(factors), np.zeros(len(sites)))

    @property
    def trend_variance_factor(self) -> float:
        return self.factor**2
