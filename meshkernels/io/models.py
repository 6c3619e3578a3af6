"""Fitted models in NumPy archives: a JSON description, and the arrays that it names."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.gp.classification import GaussianProcessClassifier
from meshkernels.gp.conditioning import ConditionedProcess
from meshkernels.gp.likelihoods import GAUSSIAN, Likelihood
from meshkernels.gp.local_variance import LocalVariance
from meshkernels.gp.mixture import Component, MixturePosterior
from meshkernels.gp.model import Model
from meshkernels.gp.observations import Observations
from meshkernels.gp.regressor import GaussianProcess
from meshkernels.gp.scale_field import ScaleField
from meshkernels.gp.solvers.selection import make_solver
from meshkernels.gp.transforms import TRANSFORMS
from meshkernels.gp.trend import Trend
from meshkernels.io.files import FileName, wrap_read_errors
from meshkernels.io.formats.npz import read_versioned, write_versioned
from meshkernels.io.stored_inflation import StoredInflation
from meshkernels.kernels.base import Constant, Kernel, Product, Sum
from meshkernels.kernels.euclidean import Euclidean
from meshkernels.kernels.geodesic import GeodesicMatern
from meshkernels.kernels.hyperparameters import Prior
from meshkernels.kernels.inducing import Inducing
from meshkernels.kernels.spectral import Heat, Matern
from meshkernels.spaces.base import Space
from meshkernels.spaces.cloud import Curve, PointCloud
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.embedded import EmbeddedSpace
from meshkernels.spaces.fields import Field
from meshkernels.spaces.flat_torus import FlatTorus
from meshkernels.spaces.graph import Graph
from meshkernels.spaces.mesh import IntrinsicMesh, Mesh
from meshkernels.spaces.neighbor_graph import NeighborGraph
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.sphere import Circle, Sphere
from meshkernels.spaces.torus import Torus

_VERSION = 5
# The strings in these tables are part of the format, as are the keys of each `get_arguments()`.
_CLASSES: dict[str, Any] = {
    "Mesh": Mesh,
    "IntrinsicMesh": IntrinsicMesh,
    "PointCloud": PointCloud,
    "Curve": Curve,
    "Graph": Graph,
    "NeighborGraph": NeighborGraph,
    "Circle": Circle,
    "Sphere": Sphere,
    "FlatTorus": FlatTorus,
    "Torus": Torus,
    "Matern": Matern,
    "Heat": Heat,
    "Euclidean": Euclidean,
    "GeodesicMatern": GeodesicMatern,
    "Constant": Constant,
    "Inducing": Inducing,
    "Sum": Sum,
    "Product": Product,
    "Prior": Prior,
}
_SCALE_FIELDS: dict[str, Any] = {"local_variance": LocalVariance, "inflation": StoredInflation}
_STATIONARY_SETTINGS = {"likelihood": "gaussian", "transform": None, "local_variance": False}
_STORED_NAMES = {stored_class: name for name, stored_class in _CLASSES.items()}
Estimator = GaussianProcess | GaussianProcessClassifier


def save_model(path: FileName, estimator: Estimator) -> None:
    """Write a fitted model, with its space and observations, atomically and without pickling.

    Parameters
    ----------
    path : path-like
        The `.npz` file.
    estimator : GaussianProcess or GaussianProcessClassifier
        The fitted model.

    Raises
    ------
    InputError
        If the model has a user-defined kernel or space.
    FileError
        If `path` cannot be written, or is the file that the space was loaded from.
    """
    if not isinstance(estimator, Estimator):
        raise InputError(f"save_model(path, model) needs a Gaussian process, not {estimator!r:.60}")
    check_is_fitted(estimator)
    process = estimator if isinstance(estimator, GaussianProcess) else estimator.process_
    model = process.model_
    is_refined = model.kernel.space is not model.space
    # A space in place of the kernel is stored once, as "space".
    prior_kernel = None if isinstance(process.kernel, Space) else process.kernel
    likelihood = model.latent.likelihood
    contents = {
        "space": model.space,
        "refined": model.kernel.space if is_refined else None,
        "settings": process.get_params(deep=False) | {"kernel": prior_kernel},
        "kernel": model.kernel,
        "engine": process.engine_,
        "readings": {
            "sites": model.observations.sites,
            "values": model.observations.values,
            "errors": model.observations.errors,
            "basis": model.observations.basis,
            "origins": model.observations.row_indices,
        },
        "mixing": model.trend.basis_transform,
        "noise_std": model.noise_std,
        "scales": model.scales,
        "relative_errors": model.relative_errors,
        "log_marginal_likelihood": model.log_marginal_likelihood,
        "degrees_of_freedom": None if likelihood == GAUSSIAN else likelihood.degrees_of_freedom,
        "transform": process.transform_,
        "conditioning_values": model.latent.process.values,
        "components": list(map(_describe_component, model.latent.components)),
        "scale_field": _describe_scale_field(model.latent.scale_field),
        "classifier": None,
    }
    if isinstance(estimator, GaussianProcessClassifier):
        contents["classifier"] = {
            "classes": estimator.classes_.tolist(),
            "unlabeled": estimator.unlabeled,
            "sharpness": estimator.sharpness_,
            "counts": estimator.class_counts_,
        }
    arrays: dict[str, Array] = {}
    description = np.array(json.dumps(_encode(contents, arrays)))
    source = getattr(model.space, "source", None)
    write_versioned(
        Path(path).expanduser(), "model", _VERSION, {"description": description, **arrays}, source
    )


def _describe_component(component: Component) -> dict[str, Any]:
    return {
        "weight": component.weight,
        "kernel": component.process.solver.kernel,
        "noise_variances": component.process.solver.noise_variances,
        "noise_variance": component.noise_variance,
        "scales": component.scales,
        "log_scale_variance": component.log_scale_variance,
    }


def _describe_scale_field(scale_field: ScaleField) -> list[Any] | None:
    """Return its stored name and its fields, other than the observed sites."""
    for name, stored_class in _SCALE_FIELDS.items():
        if isinstance(scale_field, stored_class):
            keys = [field.name for field in fields(stored_class) if field.name != "observed"]
            return [name, {key: getattr(scale_field, key) for key in keys}]
    return None


def load_model(path: FileName, covariates: Field | None = None) -> Estimator:
    """Read a model that `save_model` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : path-like
        The `.npz` file.
    covariates : callable, optional
        The function that the model was fitted with, if any. Functions are not stored.

    Returns
    -------
    GaussianProcess or GaussianProcessClassifier
        The fitted model.

    Raises
    ------
    FileError
        If the file is not a model, comes from a later release, or needs other `covariates`.
    """
    path = Path(path).expanduser()
    with wrap_read_errors(path):
        arrays = read_versioned(path, "model", _VERSION)
        stored = json.loads(arrays["description"].item())["dictionary"]
        space = _decode(stored.pop("space"), arrays, None)
        settings = _decode(stored.pop("settings"), arrays, space)
        settings["kernel"] = settings["kernel"] or space
        kernel_space = _decode(stored.pop("refined"), arrays, None) or space
        state = {name: _decode(value, arrays, kernel_space) for name, value in stored.items()}
        if "components" not in state:
            settings |= _STATIONARY_SETTINGS
            state |= _migrate_posterior(state)
        if settings["covariates"] is ...:
            if covariates is None:
                raise InputError("the model's covariates were a function; pass it as covariates=")
            settings["covariates"] = covariates
        columns = state["readings"]
        observations = Observations(
            sites=columns["sites"],
            values=columns["values"],
            errors=columns["errors"],
            basis=columns["basis"],
            row_indices=columns["origins"],
        )
        has_constant = settings["mean"] == "constant"
        trend = Trend(space, has_constant, settings["covariates"], state["mixing"])
        if not np.allclose(trend(observations.sites), observations.basis, atol=1e-6):
            raise InputError("these are not the covariates that the model was fitted with")
    process = GaussianProcess(**settings)
    process._set_fitted_model(
        _build_model(state, observations, trend), process._validate_settings()
    )
    if (classifier_state := state["classifier"]) is None:
        return process
    for name in ("mean", *_STATIONARY_SETTINGS):
        del settings[name]
    classifier = GaussianProcessClassifier(**settings, unlabeled=classifier_state["unlabeled"])
    classifier.process_ = process
    classifier.classes_ = np.array(classifier_state["classes"])
    classifier.sharpness_ = classifier_state["sharpness"]
    classifier.class_counts_ = classifier_state["counts"]
    return classifier


def _migrate_posterior(state: dict[str, Any]) -> dict[str, Any]:
    """Describe the posterior of a file up to version 4: one component, and its factors."""
    noise_variance = state["noise_std"] ** 2
    component = {
        "weight": 1.0,
        "kernel": state["kernel"],
        "noise_variances": noise_variance + state["readings"]["errors"] ** 2,
        "noise_variance": noise_variance,
        "scales": state["scales"],
        "log_scale_variance": 0.0,
    }
    # Version 1 lacks the first of these keys, and versions 1 and 2 the second.
    factor = state.get("widening", 1.0)
    far_factor, start, end = state.get("extrapolation", (1.0, 0.0, 1.0))
    inflation = {"factor": factor, "far_factor": far_factor, "start": start, "end": end}
    return {
        "log_marginal_likelihood": None,
        "degrees_of_freedom": None,
        "transform": None,
        "conditioning_values": state["readings"]["values"],
        "components": [component],
        "scale_field": ["inflation", inflation],
    }


def _build_model(state: dict[str, Any], observations: Observations, trend: Trend) -> Model:
    """Condition on `observations` at the stored hyperparameters."""
    kernels = [stored["kernel"] for stored in state["components"]]
    components = []
    for stored, kernel in zip(state["components"], kernels[0].share_factors(kernels), strict=True):
        solver = make_solver(kernel, observations.sites, stored["noise_variances"], state["engine"])
        components.append(
            Component(
                weight=stored["weight"],
                process=ConditionedProcess(
                    solver, state["conditioning_values"], observations.basis
                ),
                noise_variance=stored["noise_variance"],
                scales=stored["scales"],
                log_scale_variance=stored["log_scale_variance"],
            )
        )
    scale_field = ScaleField()
    if state["scale_field"]:
        name, arguments = state["scale_field"]
        scale_field = _SCALE_FIELDS[name](observations.sites, **arguments)
    transform = TRANSFORMS[state["transform"]] if state["transform"] else None
    latent = transform.apply(observations) if transform else observations
    log_likelihood = state["log_marginal_likelihood"]
    if log_likelihood is None:
        log_likelihood = components[0].process.compute_log_likelihood(state["scales"])
    return Model(
        kernel=state["kernel"],
        noise_std=state["noise_std"],
        scales=state["scales"],
        relative_errors=state["relative_errors"],
        log_marginal_likelihood=log_likelihood,
        observations=observations,
        transform=transform,
        latent=MixturePosterior(
            components,
            latent,
            trend,
            Likelihood(state["degrees_of_freedom"] or np.inf),
            scale_field,
        ),
    )


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    """Return a JSON scalar, a list, or a dictionary whose one key is a type tag. Fills `arrays`."""

    def encode_items(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _encode(item, arrays) for name, item in items.items()}

    if value is None or isinstance(value, str | int | float | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, dict):
        return {"dictionary": encode_items(value)}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    if sparse.issparse(value):
        return {"sparse": _encode([value.data, value.indices, value.indptr, value.shape], arrays)}
    if isinstance(value, Sites):
        space = value.space
        coordinates = (
            space.get_vertex_weights(value)
            if isinstance(space, DiscreteSpace)
            else value.coordinates
        )
        return {"sites": _encode([value.positions, coordinates, value.distances], arrays)}
    if isinstance(value, Space | Kernel | Prior):
        if (name := _STORED_NAMES.get(type(value))) is None:
            raise InputError(
                f"a {type(value).__name__} holds your own code, which a model file cannot store"
            )
        arguments: dict[str, Any]
        if isinstance(value, Prior):
            arguments = {"likely": value.likely, "bounds": value.bounds}
        else:
            arguments = value.get_arguments()
        if type(value) is Mesh:
            arguments |= {"face_data": value.face_data, "metadata": value.metadata}
        if isinstance(value, EmbeddedSpace):
            if value.parent is not None:
                return {"part": _encode([value.parent, value.mask], arrays)}
            arguments["data"] = value.data
        if not all(map(_is_storable_label, arguments.get("nodes") or ())):
            arguments["nodes"] = None
        return {name: encode_items(arguments)}
    if callable(value):
        return {"function": None}
    array = np.asarray(value)
    name = f"array_{len(arrays)}"
    arrays[name] = array.astype(str) if array.dtype == object else array
    return {"array": name}


def _is_storable_label(label: Any) -> bool:
    """Return whether JSON can hold a node label. A NetworkX node may be any hashable object."""
    if isinstance(label, tuple):
        return all(map(_is_storable_label, label))
    return isinstance(label, str | int | float | np.integer)


def _restore_tuples(label: Any) -> Any:
    """Convert the JSON lists in a node label back to tuples."""
    return tuple(map(_restore_tuples, label)) if isinstance(label, list) else label


def _decode(stored: Any, arrays: dict[str, Array], space: Any) -> Any:
    if isinstance(stored, list):
        return [_decode(item, arrays, space) for item in stored]
    if not isinstance(stored, dict):
        return stored
    [(tag, payload)] = stored.items()
    if tag == "array":
        return arrays[payload]
    if tag == "function":
        return ...
    if tag == "sparse":
        *parts, shape = _decode(payload, arrays, space)
        matrix = sparse.csr_array(tuple(parts), tuple(shape))
        matrix.check_format()
        return matrix
    if tag == "part":
        parent, mask = _decode(payload, arrays, space)
        return parent.masked(mask)
    if tag == "sites":
        positions, coordinates, distances = _decode(payload, arrays, space)
        coordinates = (
            coordinates @ space.prolongation if isinstance(space, DiscreteSpace) else coordinates
        )
        return Sites(space, np.ones(len(positions), bool), positions, coordinates, distances)
    arguments = {name: _decode(item, arrays, space) for name, item in payload.items()}
    if tag == "dictionary":
        return arguments
    stored_class = _CLASSES[tag]
    if arguments.get("nodes"):
        arguments["nodes"] = [_restore_tuples(label) for label in arguments["nodes"]]
    if stored_class is NeighborGraph:
        # Up to version 3, each repeated row was a separate node.
        arguments.setdefault("merge_repeats", False)
    if stored_class in (Matern, Heat):
        # Up to version 4, every kernel was reflected at a boundary.
        arguments.setdefault("extend_boundary", False)
    if stored_class in (Sum, Product):
        return stored_class(*arguments["parts"])
    if issubclass(stored_class, Kernel) and stored_class is not Inducing:
        return stored_class(space, **arguments)
    return stored_class(**arguments)
