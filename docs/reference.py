"""Print the API reference from the docstrings. `make reference` saves it as reference.md."""

import inspect
import pkgutil
import textwrap

from numpydoc.docscrape import NumpyDocString

import meshkernels as mk

SECTION_TITLES = {
    "io": "Files",
    "spaces": "Spaces",
    "kernels": "Kernels",
    "gp": "Gaussian processes",
    "learning": "Clustering and learning",
    "convergence": "Convergence",
    "viz": "Plots",
    "geometry": "Geometry on arrays",
    "linalg": "Sparse Cholesky",
    "progress": "Progress",
    "errors": "Errors",
}
# Types that public functions return, and that users do not construct.
RESULT_TYPES = [
    "io.observations.ObservationTable",
    "spaces.graph_families.KnownGraph",
    "spaces.sites.Sites",
    "gp.summaries.Estimate",
    "gp.summaries.Gradient",
    "gp.summaries.Share",
    "learning.connectivity.Bounds",
    "learning.connectivity.Cut",
    "learning.connectivity.Fiedler",
    "learning.stability.Stability",
    "convergence.study.Slope",
    "linalg.cholesky.factor.Factor",
]
# The public methods and properties. One that several classes share is listed under one of them.
PUBLIC_MEMBERS = {
    "Mesh": """area consistent_mass describe diagonal distance edge_for edges fingerprint free
        from_lengths gradient held lengths locate locate_facing longest_rim masked mass mode_count
        outward_faces positions refined representatives rim spectrum stiffness typical_edge
        unknowns used volume with_free_rim""",
    "Sphere": "from_lonlat mesh sample to_lonlat",
    "FlatTorus": "basis",
    "Graph": "degrees from_edges",
    "NeighborGraph": "constant manifold_dim manifold_volume nearest weights_to",
    "Spectrum": "first vectors",
    "Kernel": """describe_hyperparameters diag diagonal evaluate features get_params get_value
        parameters sample selected set_params width""",
    "Heat": "captured_variance",
    "Matern": "interpolation precision",
    "Prior": "apply",
    "GaussianProcess": """average fit gradient leave_one_out outliers predict predict_interval
        predict_local_variance probability sample share suggest local_variance_""",
    "GaussianProcessClassifier": "fit predict predict_proba",
    "DiffusionMap": "fit fit_transform transform",
    "Isomap": "fit fit_transform transform",
    "LapLogisticRegression": "decision_function fit predict predict_proba",
    "LapRLSClassifier": "predict_proba",
    "LapRLSRegressor": "predict",
    "PoissonLearning": "fit predict predict_proba",
    "SpectralClustering": "fit stability",
    "Study": "means slope spacings theory",
    "Cholesky": "entries factor values",
    "Factor": "log_determinant selected_inverse solve",
}
# These come first in their sections, as the shared members are listed under them.
FIRST_NAMES = ("Mesh", "Sphere", "Kernel")
FIELD_SECTIONS = ("Parameters", "Attributes", "Returns", "Raises")


def list_public_paths():
    """Return the dotted path of each public class and function, with the result types last."""
    names = [name for name in mk.__all__ if callable(getattr(mk, name))]
    names.sort(key=lambda name: (name not in FIRST_NAMES, name))
    return [f"meshkernels.{name}" for name in [*names, *RESULT_TYPES]]


def list_member_paths(path):
    return [f"{path}.{name}" for name in PUBLIC_MEMBERS.get(path.split(".")[-1], "").split()]


def format_signature(function):
    """Return the parameter list, without `self` and the annotations."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def format_docstring(target):
    """Convert a NumPy-style docstring to Markdown paragraphs."""
    docstring = NumpyDocString(inspect.getdoc(target))
    paragraphs = [" ".join(docstring["Summary"])]
    paragraphs += ["\n".join(docstring[section]) for section in ("Extended Summary", "Notes")]
    for section in FIELD_SECTIONS:
        items = []
        for name, type_name, lines in docstring[section]:
            label = f"`{name}` ({type_name})" if name and type_name else name or type_name
            description = " ".join(textwrap.dedent("\n".join(lines)).split())
            items.append(f"- {label}: {description}".removesuffix(": "))
        if items:
            paragraphs.append("\n".join([f"{section}:", "", *items]))
    return [paragraph for paragraph in paragraphs if paragraph]


def format_entry(path):
    """Yield the Markdown paragraphs of a class or a function."""
    target = pkgutil.resolve_name(path)
    name = path.split(".")[-1]
    is_error = inspect.isclass(target) and issubclass(target, Exception)
    yield f"### {name}"
    if name in mk.__all__ and not is_error:
        yield f"`mk.{name}{format_signature(target)}`"
    yield from format_docstring(target)
    members = {member: pkgutil.resolve_name(member) for member in list_member_paths(path)}
    properties = [
        f"- `{member.__name__ if isinstance(member, property) else member.attrname}`: "
        + " ".join(inspect.getdoc(member).split())
        for member in members.values()
        if not callable(member)
    ]
    if properties:
        yield "\n".join(["Properties:", "", *properties])
    for member_path, member in members.items():
        if callable(member):
            yield f"#### {name}.{member_path.split('.')[-1]}"
            yield f"`{member_path.split('.')[-1]}{format_signature(member)}`"
            yield from format_docstring(member)


def format_page():
    paragraphs = [
        "# Reference",
        "Generated from the docstrings by `make reference`. Names that are not listed here are "
        "internal. A member that several classes share is listed under one of them. "
        "`mk.DISCRETISATIONS` lists the discretizations that `converge` accepts.",
    ]
    for package, title in SECTION_TITLES.items():
        paragraphs.append(f"## {title}")
        for path in list_public_paths():
            if pkgutil.resolve_name(path).__module__.split(".")[1] == package:
                paragraphs += format_entry(path)
    return "\n\n".join(paragraphs)


if __name__ == "__main__":
    print(format_page())
