from .convergence.discretization import DISCRETISATIONS
from .convergence.study import Study, converge
from .errors import DisplayError, FileError, InputError, NotPositiveDefiniteError, TooLargeError
from .geometry.neighbors import estimate_dimension, estimate_volume
from .geometry.operators import consistent_mass, cotangent_stiffness, gradient, lumped_mass
from .gp.classification import GaussianProcessClassifier
from .gp.regressor import GaussianProcess
from .io.files import load, save
from .io.interop import from_object, to_object
from .io.models import load_model, save_model
from .io.observations import load_readings
from .io.spectra import load_spectrum, save_spectrum
from .io.studies import save_studies
from .io.vertex_maps import load_map
from .kernels.base import Constant, Kernel
from .kernels.diffusion import diffuse, diffusion_distance, heat_kernel_signature
from .kernels.euclidean import Custom, Euclidean
from .kernels.geodesic import GeodesicMatern
from .kernels.hyperparameters import Hyperparameter, Prior
from .kernels.inducing import Inducing
from .kernels.spectral import Heat, Matern
from .learning.clustering import SpectralClustering
from .learning.connectivity import eigenvalue_bounds, fiedler, sweep_cut
from .learning.embedding import DiffusionMap, LaplacianEigenmaps
from .learning.harmonic import harmonic, solve_poisson, tutte_embedding
from .learning.manifold import Isomap, LocallyLinearEmbedding
from .learning.manifold_regularization import (
    LapLogisticRegression,
    LapRLSClassifier,
    LapRLSRegressor,
    LapSVC,
)
from .learning.poisson import PoissonLearning
from .linalg.cholesky.factor import Cholesky
from .progress import show_progress
from .spaces.cloud import Curve, PointCloud
from .spaces.flat_torus import FlatTorus
from .spaces.graph import Graph
from .spaces.graph_families import (
    complete_bipartite_graph,
    complete_graph,
    cycle_graph,
    path_graph,
    star_graph,
)
from .spaces.mesh import Mesh
from .spaces.neighbor_graph import NeighborGraph
from .spaces.shapes import icosphere, isospectral_drums, l_shape, rectangle
from .spaces.spectrum import Spectrum
from .spaces.sphere import Circle, Sphere
from .spaces.torus import Torus
from .viz.charts import plot_scree, plot_studies
from .viz.plot import plot, plot_spectrum

__version__: str

__all__ = [
    "DISCRETISATIONS",
    "Cholesky",
    "Circle",
    "Constant",
    "Curve",
    "Custom",
    "DiffusionMap",
    "DisplayError",
    "Euclidean",
    "FileError",
    "FlatTorus",
    "GaussianProcess",
    "GaussianProcessClassifier",
    "GeodesicMatern",
    "Graph",
    "Heat",
    "Hyperparameter",
    "Inducing",
    "InputError",
    "Isomap",
    "Kernel",
    "LapLogisticRegression",
    "LapRLSClassifier",
    "LapRLSRegressor",
    "LapSVC",
    "LaplacianEigenmaps",
    "LocallyLinearEmbedding",
    "Matern",
    "Mesh",
    "NeighborGraph",
    "NotPositiveDefiniteError",
    "PointCloud",
    "PoissonLearning",
    "Prior",
    "SpectralClustering",
    "Spectrum",
    "Sphere",
    "Study",
    "TooLargeError",
    "Torus",
    "complete_bipartite_graph",
    "complete_graph",
    "consistent_mass",
    "converge",
    "cotangent_stiffness",
    "cycle_graph",
    "diffuse",
    "diffusion_distance",
    "eigenvalue_bounds",
    "estimate_dimension",
    "estimate_volume",
    "fiedler",
    "from_object",
    "gradient",
    "harmonic",
    "heat_kernel_signature",
    "icosphere",
    "isospectral_drums",
    "l_shape",
    "load",
    "load_map",
    "load_model",
    "load_readings",
    "load_spectrum",
    "lumped_mass",
    "path_graph",
    "plot",
    "plot_scree",
    "plot_spectrum",
    "plot_studies",
    "rectangle",
    "save",
    "save_model",
    "save_spectrum",
    "save_studies",
    "show_progress",
    "solve_poisson",
    "star_graph",
    "sweep_cut",
    "to_object",
    "tutte_embedding",
]
