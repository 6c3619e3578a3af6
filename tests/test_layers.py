import ast
import graphlib
import tomllib
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "meshkernels"
LAYERS = [
    {"linalg"},
    {"geometry"},
    {"spaces"},
    {"kernels"},
    {"gp", "learning", "convergence"},
    {"io", "viz"},
    {"jobs"},
    {"cli"},
    {"__main__"},
]
DEPTHS = {package: depth for depth, layer in enumerate(LAYERS, 1) for package in layer}
PATHS = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.glob("**/*.py")}


def list_imports(path):
    """The package's modules that it imports anywhere, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                top, *rest = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if top == "meshkernels":
                    yield from {tuple(rest), tuple(rest[:-1])} & PATHS.keys()


GRAPH = {module: set(list_imports(path)) for module, path in PATHS.items()}


def test_packages_import_only_from_lower_layers():
    for module, imported in GRAPH.items():
        for other in imported:
            # Pictures are written as all files are.
            if other[0] != module[0] and (module[0], other) != ("viz", ("io", "atomic")):
                depths = DEPTHS.get(other[0], 0), DEPTHS.get(module[0], 0)
                assert depths[0] < depths[1] or depths == (0, 0), f"{module} imports {other}"


def test_modules_have_no_import_cycle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(PATHS)


def test_every_package_has_a_layer_and_is_distributed():
    packages = {module[0] for module in PATHS if len(module) > 1}
    settings = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))
    assert packages <= {"parallel", *DEPTHS}
    expected = {".".join(["meshkernels", *module[:-1]]) for module in PATHS}
    assert expected <= set(settings["tool"]["setuptools"]["packages"])
