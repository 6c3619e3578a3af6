"""Limits on memory and disk, signals, unwritable caches, threads and forks."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from reference import make_bumpy_sphere
from threadpoolctl import threadpool_info, threadpool_limits

import meshkernels as mk
from meshkernels import memory

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="they use Linux's limits and signals")
MESH = make_bumpy_sphere()

SOLVER_SCRIPT = """
import numpy as np, meshkernels as mk
mesh = mk.icosphere(4)
process = mk.GaussianProcess(mk.Matern(mesh, 1.5, 0.5, 1), 0.1)
process.fit(np.arange(40), mesh.vertices[:40, 0])
print(mesh.spectrum(30).values[-1], np.sum(process.predict(None, True)))
print(process.sample(rng=0).sum())
"""


@contextmanager
def limit_resource(resource, limit):
    original_limits = psutil.Process().rlimit(resource)
    psutil.Process().rlimit(resource, (limit, original_limits[1]))
    try:
        yield
    finally:
        psutil.Process().rlimit(resource, original_limits)


def start_python(code, **settings):
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **settings)


def test_requests_over_a_memory_limit_raise_with_their_size():
    mesh = mk.rectangle(150, 150)
    kernel = mk.Matern(mesh, lengthscale=0.1)
    requests = [
        kernel,
        lambda: kernel.sample(20_000),
        lambda: mesh.spectrum(8000),
        lambda: mesh.distance(np.arange(9000)),
        lambda: mesh.refined(1e-3),
        lambda: mk.icosphere(10),
        lambda: mk.rectangle(5000, 5000),
        lambda: mk.Torus().mesh(10**8),
        lambda: mk.Sphere().spectrum(10**9),
        lambda: mk.complete_graph(20_000),
        lambda: mk.GaussianProcess(kernel, engine="dense").fit(np.arange(9000), np.arange(9000)),
    ]
    with limit_resource(psutil.RLIMIT_AS, psutil.Process().memory_info().vms + 10**9):
        for request in requests:
            with pytest.raises(mk.TooLargeError, match=r"needs [\d.,]+ GB .* is free; \w"):
                request()


@pytest.mark.parametrize(
    ("line", "directory", "limit", "used"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_cgroup_limit_is_applied(tmp_path, monkeypatch, line, directory, limit, used):
    (tmp_path / "cgroup").write_text(f"5:cpu:/other\n{line}\n")
    for group, limit_text in (
        (tmp_path / directory, "3000"),
        (tmp_path / directory / "step", "max"),
    ):
        group.mkdir(parents=True)
        (group / limit).write_text(limit_text)
        (group / "memory.stat").write_text(f"file 1500\n{used} 1000\n")
    monkeypatch.setattr(memory, "_PROC_CGROUP_PATH", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.get_available_memory() == 2000


@pytest.mark.parametrize("suffix", ["ply", "obj", "stl", "off", "vtk", "vtp", "gii", "npz", "csv"])
@pytest.mark.parametrize("size_fraction", [0.5, 0.999])
def test_full_disk_preserves_the_existing_file(tmp_path, suffix, size_fraction):
    mk.save(path := tmp_path / f"a.{suffix}", MESH)
    size_limit = int(size_fraction * path.stat().st_size)
    path.write_text("earlier")
    with (
        pytest.raises(mk.FileError, match="cannot be written"),
        limit_resource(psutil.RLIMIT_FSIZE, size_limit),
    ):
        mk.save(path, MESH)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_signal_during_a_write_preserves_the_existing_file(tmp_path, signal_number):
    (tmp_path / "a.ply").write_text("earlier")
    code = f"""
import signal, pathlib
from meshkernels.signals import exit_on_sigint
from meshkernels.io.atomic import write_atomically
signal.signal(signal.SIGINT, signal.default_int_handler)
with exit_on_sigint(), write_atomically(pathlib.Path("a.ply")) as temporary_path:
    temporary_path.write_text("half")
    signal.raise_signal({signal_number.value})
"""
    assert start_python(code, cwd=tmp_path, stderr=subprocess.DEVNULL).wait() == -signal_number
    assert (tmp_path / "a.ply").read_text() == "earlier"
    assert signal_number == signal.SIGKILL or len(list(tmp_path.iterdir())) == 1


def test_sigint_stops_the_command_in_native_code():
    code = """
import hashlib, signal
from meshkernels.cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)
@main.command()
def busy():
    print(flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 10**9)
main(["busy"])
"""
    with start_python(code) as process:
        process.stdout.readline()
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(20) == -signal.SIGINT
        finally:
            process.kill()


def test_first_runs_work_concurrently_and_without_a_writable_cache(tmp_path):
    # A file where each cache directory would go stops even the superuser.
    package = Path(mk.__file__).parent
    shutil.copytree(package, tmp_path / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    for source in tmp_path.glob("**/__init__.py"):
        source.with_name("__pycache__").touch()
    code = "import meshkernels as mk; "
    code += "print(mk.lumped_mass([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]], robust=False).sum())"
    unwritable_environment = os.environ | dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull
    )
    shared_environment = unwritable_environment | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    runs = [
        start_python(code, cwd=tmp_path, env=settings)
        for settings in (unwritable_environment, shared_environment, shared_environment)
    ]
    assert [float(run.communicate()[0]) for run in runs] == pytest.approx([0.5] * 3)
    assert list(tmp_path.glob("cache/**/*.nbi"))


def compute_results(mesh):
    process = mk.GaussianProcess(mk.Matern(mesh, 1.5, 0.5, 1), 0.1, engine="iterative")
    process.fit(mesh.vertices[:500], mesh.vertices[:500, 0])
    arrays = [
        *process.predict(return_std=True),
        process.kernel_.sample(2, rng=0),
        mesh.spectrum(20).values,
        mesh.distance([0]),
        mk.SpectralClustering(3).fit(mesh).labels_,
    ]
    return np.concatenate([array.ravel() for array in arrays])


def test_threads_share_a_new_space_and_restore_blas_limits():
    mesh = make_bumpy_sphere()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        results = list(pool.map(compute_results, [mesh] * 3))
        assert {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"} == {2}
    np.testing.assert_allclose(results, [compute_results(MESH)] * 3, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_share_a_used_space():
    expected, context = compute_results(MESH), multiprocessing.get_context("fork")
    worker = context.Process(
        target=lambda: np.testing.assert_allclose(compute_results(MESH), expected)
    )
    worker.start()
    worker.join(30)
    worker.kill()
    assert worker.exitcode == 0


def test_compiled_loops_read_no_freed_memory(capsys):
    # glibc then overwrites each block as it is freed.
    settings = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    exec(SOLVER_SCRIPT, {})
    expected = np.array(capsys.readouterr().out.split(), float)
    output = start_python(SOLVER_SCRIPT, env=os.environ | settings).communicate()[0]
    np.testing.assert_allclose(np.array(output.split(), float), expected, rtol=1e-8)
