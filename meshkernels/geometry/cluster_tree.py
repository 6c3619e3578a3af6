"""A binary cluster tree, for Vecchia blocks and for multiresolution partitions of points."""

import numpy as np
from scipy import spatial

from meshkernels.arrays import Array
from meshkernels.linalg.sparse import invert_permutation
from meshkernels.linalg.vecchia import VecchiaBlocks, make_single_block, subsample_evenly

# The largest ratio between the point counts of consecutive Vecchia levels.
_MAX_LEVEL_RATIO = 6
# The number of neighbors of each response that are candidates for its block's conditioning set.
_CANDIDATE_NEIGHBOR_COUNT = 48
# At least one in this many of a block's points come from the first block, for the far field.
_FAR_FIELD_DIVISOR = 16
_REPRESENTATIVE_CANDIDATE_COUNT = 16


class ClusterTree:
    """A recursive bisection of `points` (point_count, axis_count) along the widest axis."""

    def __init__(self, points: Array) -> None:
        from sklearn.neighbors import BallTree

        self.points = points
        # Heap layout: the children of node i are 2i + 1 and 2i + 2. A leaf has one or two points.
        _, self.order, nodes, centers = BallTree(points, leaf_size=1).get_arrays()
        self._starts = nodes["idx_start"]
        self._stops = nodes["idx_end"]
        self._radii = nodes["radius"]
        self._centers = centers[0]

    def assign_clusters(self, max_cluster_size: float) -> Array:
        """Return each point's cluster index, at the first depth that meets `max_cluster_size`."""
        required_depth = np.ceil(np.log2(len(self.order) / max_cluster_size))
        depth = int(np.clip(required_depth, 0, np.log2(len(self._stops))))
        stops = self._stops[2**depth - 1 : 2 ** (depth + 1) - 1]
        return np.searchsorted(stops, invert_permutation(self.order), side="right")

    def build_blocks(self, max_cluster_size: int, halo_width: float) -> VecchiaBlocks:
        """Build blocks for Vecchia's approximation (1988), on increasingly dense subsamples.

        A block conditions one cluster on the earlier points within about `halo_width` spacings.
        """
        point_count = len(self.order)
        cluster_size = np.bincount(self.assign_clusters(max_cluster_size)).max()
        block_size = int(cluster_size + 3 * halo_width * np.sqrt(cluster_size))
        if point_count <= block_size:
            return make_single_block(np.arange(point_count))
        first_block = subsample_evenly(self.order, block_size)
        blocks = [(first_block, 0, 0)]
        is_assigned = np.zeros(point_count, bool)
        is_assigned[first_block] = True
        neighbor_count = min(_CANDIDATE_NEIGHBOR_COUNT, block_size)
        level_count = int(np.ceil(np.log(point_count / block_size) / np.log(_MAX_LEVEL_RATIO)))
        sample_sizes = np.geomspace(block_size, point_count, level_count + 1)[1:].round()
        for level, sample_size in enumerate(sample_sizes, 1):
            unassigned = self.order[~is_assigned[self.order]]
            level_indices = subsample_evenly(unassigned, int(sample_size - is_assigned.sum()))
            sample = np.append(np.flatnonzero(is_assigned), level_indices)
            tree = spatial.KDTree(self.points[sample])
            clusters = self.assign_clusters(cluster_size * point_count / sample_size)[level_indices]
            for responses in np.split(level_indices, np.flatnonzero(np.diff(clusters)) + 1):
                positions = self.points[responses]
                conditioning_count = block_size - len(responses)
                neighbors = sample[tree.query(positions, neighbor_count)[1].T.ravel()]
                neighbors = _drop_duplicates(neighbors[is_assigned[neighbors]])
                neighbors = neighbors[: conditioning_count - block_size // _FAR_FIELD_DIVISOR]
                offsets = self.points[first_block] - positions.mean(axis=0)
                far_field = first_block[np.argsort(np.linalg.norm(offsets, axis=1), kind="stable")]
                candidates = _drop_duplicates(np.append(neighbors, far_field))
                block = np.append(candidates[:conditioning_count], responses)
                blocks.append((block, conditioning_count, level))
                is_assigned[responses] = True
        return VecchiaBlocks(*map(np.array, zip(*blocks, strict=True)))

    def find_cut(self, anchors: Array, resolution: float) -> Array:
        """Return the ascending offsets in `order` of clusters that partition the points.

        The clusters are single points near `anchors`, and grow with the distance from them.
        """
        tree = spatial.KDTree(anchors)
        nodes: Array = np.zeros(1, np.int64)
        offsets = []
        while len(nodes):
            starts, stops = self._starts[nodes], self._stops[nodes]
            radii = self._radii[nodes] * (1 + resolution / np.minimum(stops - starts, 256) ** 0.25)
            is_split = tree.query(self._centers[nodes], distance_upper_bound=radii.max())[0] < radii
            offsets.append(starts[~is_split])
            if 2 * nodes[0] + 1 >= len(self._starts):
                offsets += [starts[is_split], stops[is_split] - 1]
                break
            nodes = (2 * nodes[is_split, None] + [1, 2]).ravel()
        return np.unique(np.concatenate(offsets))

    def find_representatives(self, offsets: Array) -> Array:
        """Return the index of a point near the centroid of each cluster from `find_cut`."""
        cluster_sizes = np.diff(offsets, append=len(self.order))
        ranks = np.outer(np.arange(_REPRESENTATIVE_CANDIDATE_COUNT), cluster_sizes)
        candidates = self.order[offsets + ranks // _REPRESENTATIVE_CANDIDATE_COUNT]
        positions = self.points[candidates]
        distances = np.linalg.norm(positions - positions.mean(axis=0), axis=2)
        return candidates[distances.argmin(axis=0), np.arange(len(offsets))]


def _drop_duplicates(indices: Array) -> Array:
    return indices[np.sort(np.unique(indices, return_index=True)[1])]
