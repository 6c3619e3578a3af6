import os
import shutil
import subprocess
import sys

from test_layers import GRAPH, PACKAGE, PATHS

from meshkernels.jit import jit
from meshkernels.jit_cache import find_dependencies

SOURCES = {
    "constants.py": "OFFSET = 1\n",
    "unrelated.py": "VALUE = 1\n",
    "inner.py": """
from meshkernels import (
    constants,
)
from meshkernels.jit import jitable
@jitable
def add_offset(value):
    return value + constants.OFFSET
""",
    "outer.py": """
from meshkernels.jit import jit
from meshkernels.inner import add_offset
@jit
def evaluate(value):
    return add_offset(value)
print(evaluate(10), "cached" if evaluate.stats.cache_hits else "compiled")
""",
}


def test_only_a_change_to_a_dependency_recompiles(tmp_path):
    package = tmp_path / "meshkernels"
    package.mkdir()
    for name in ("jit.py", "jit_cache.py"):
        shutil.copy(PACKAGE / name, package)
    for name, source in (SOURCES | {"__init__.py": ""}).items():
        (package / name).write_text(source, "utf-8")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run_outer():
        command = [sys.executable, "-B", "-c", "import meshkernels.outer"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment).split()

    def edit_keeping_size_and_time(path):
        status = path.stat()
        path.write_bytes(path.read_bytes().replace(b"1", b"2"))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    assert run_outer() == [b"11", b"compiled"]
    edit_keeping_size_and_time(package / "unrelated.py")
    assert run_outer() == [b"11", b"cached"]
    edit_keeping_size_and_time(package / "constants.py")
    assert run_outer() == [b"12", b"compiled"]
    assert sorted(path.suffix for path in tmp_path.glob("cache/*/*")) == [".nbc", ".nbi"]


def test_concurrent_saves_never_mix_up_signatures(tmp_path, monkeypatch):
    def increment(value):
        return value + 1

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    jit(increment)(0.5)
    [index_path] = tmp_path.glob("*/*.nbi")
    float_index = index_path.read_bytes()
    # As if another process had read the index before the first wrote it, and then lost the race.
    index_path.unlink()
    jit(increment)(1)
    index_path.write_bytes(float_index)
    cached_increment = jit(increment)
    assert cached_increment(0.5) == 1.5
    assert cached_increment.stats.cache_hits


def test_dependencies_include_every_import_in_the_syntax_tree():
    for module, imported_modules in GRAPH.items():
        dependencies = {path.resolve() for path in find_dependencies(PATHS[module])}
        assert {PATHS[imported].resolve() for imported in imported_modules} <= dependencies


def test_solver_depends_on_no_reader_or_command():
    dependencies = find_dependencies(PACKAGE / "linalg" / "cholesky" / "multifrontal.py")
    assert {path.parent.name for path in dependencies} == {
        "meshkernels",
        "linalg",
        "cholesky",
        "parallel",
    }
