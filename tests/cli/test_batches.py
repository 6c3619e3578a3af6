import csv
import json
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from reference import STATIONARY_OPTIONS, make_bumpy_sphere
from threadpoolctl import threadpool_info

import meshkernels as mk
from meshkernels.cli.main import main
from meshkernels.parallel.processes import Workers
from meshkernels.parallel.threads import get_thread_count

MESH = make_bumpy_sphere(2)
MODEL_OPTIONS = f"{STATIONARY_OPTIONS} --nu 1.5 --noise-std 0.01"
COMMAND = f"interpolate --manifest study/scans.csv --json -q {MODEL_OPTIONS}"
ROWS = "".join(f"s{i}/scan.ply,s{i}/depth.csv\n" for i in range(4))


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for i in range(4):
        Path(f"study/s{i}").mkdir(parents=True)
        mk.save(f"study/s{i}/scan.ply", MESH, top=MESH.vertices[:, 2] > 0)
        rows = np.column_stack([MESH.vertices, np.sin((i + 1) * MESH.vertices[:, 0])])[:100]
        np.savetxt(f"study/s{i}/depth.csv", rows, delimiter=",")
    Path("study/scans.csv").write_text("scan,readings\n" + ROWS)


def run_command(arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def get_statuses(result):
    return [item["status"] for item in json.loads(result.stdout)["items"]]


def read_results(output_directory):
    return [path.read_bytes() for path in sorted(Path(output_directory).glob("*.vtp"))]


def test_rerun_processes_only_failed_and_changed_rows():
    Path("study/s1/scan.ply").write_text("junk")
    first = run_command(f"{COMMAND} -o out -j 1")
    assert (first.exit_code, get_statuses(first)) == (2, ["done", "failed", "done", "done"])
    assert "line 3" in first.stderr and "scan.ply" in first.stderr
    mk.save("study/s1/scan.ply", MESH)
    Path("out/s2_depth.vtp").write_text("corrupted")
    with Path("study/s3/depth.csv").open("a") as stream:
        stream.write("0,0,1,NA\n")
    second = run_command(f"{COMMAND} -o out -j 1")
    assert (second.exit_code, get_statuses(second)) == (0, ["kept", "done", "done", "done"])
    assert get_statuses(run_command(f"{COMMAND} -o out -j 1 --nu 1")) == ["done"] * 4


def test_manifest_row_matches_the_single_command():
    header = "My study\n\nSubject;Scan;Readings;Output;Region;Model\n"
    Path("study/scans.csv").write_text(f"{header}7;s2/scan.ply;=a.csv;deep/a.npz;top;model.npz\n")
    Path("study/s2/depth.csv").rename("study/=a.csv")
    run_command(f"{COMMAND} -o out -j 1")
    single_result = run_command(
        f"interpolate study/s2/scan.ply study/=a.csv -o one.npz --region top --json {MODEL_OPTIONS}"
    )
    mean = np.load("one.npz")["mean"]
    np.testing.assert_allclose(np.load("out/deep/a.npz")["mean"], mean, atol=1e-6)
    np.testing.assert_allclose(mk.load_model("out/model.npz").predict(), mean, atol=1e-6)
    [row] = csv.DictReader(Path("out/summary.csv").read_text().splitlines())
    average = json.loads(single_result.stdout)["regions"]["top"]["average"]["mean"]
    assert row["readings"] == "'=a.csv"
    assert float(row["top mean"]) == pytest.approx(average, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS, "header"),
        ("scan,readings\na.ply,\n", "line 2"),
        ("scan,readings\na.ply,r.csv\nb.ply,r.csv\n", "also written by line 2"),
        ("scan,readings,output\na.ply,r.csv,b.ply\nb.ply,s.csv,c.ply\n", "b.ply is an input"),
        ("scan,readings\na.ply,summary.csv\n", "summary.csv is an input"),
    ],
)
def test_invalid_manifest_is_rejected_before_any_fit(text, message):
    Path("study/scans.csv").write_text(text)
    result = run_command(f"{COMMAND} -o study")
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert not Path("study/summary.csv").exists()


def test_worker_processes_are_reproducible_single_threaded_and_isolated():
    def get_thread_counts():
        return {get_thread_count(), *(pool["num_threads"] for pool in threadpool_info())}

    run_command(f"{COMMAND} -o one -j 1")
    run_command(f"{COMMAND} -o two -j 2")
    assert len(read_results("one")) == 4 and read_results("one") == read_results("two")
    assert dict(Workers(2).run([get_thread_counts] * 2, "")) == {0: {1}, 1: {1}}
    outcomes = dict(Workers(2).run([partial(signal.raise_signal, signal.SIGKILL), int, int], ""))
    assert ("worker died" in str(outcomes[0]), outcomes[1], outcomes[2]) == (True, 0, 0)


def test_converge_skips_cached_runs(monkeypatch):
    arguments = "converge sphere knn --measure eigenvalues -o runs.csv -j 1 --seeds 2 --sizes"
    run_command(f"{arguments} 200,300")
    previous_table = Path("runs.csv").read_text()
    computed_sizes = []

    def record_case(plan, size, seed):
        computed_sizes.append(size)
        return size, seed, [0.5]

    monkeypatch.setattr("meshkernels.convergence.study.StudyPlan.run_case", record_case)
    run_command(f"{arguments} 200,300,400")
    assert computed_sizes == [400, 400]
    assert Path("runs.csv").read_text().startswith(previous_table)


def test_dask_cluster_finishes_after_a_worker_is_killed():
    distributed = pytest.importorskip("distributed")
    Path("study/scans.csv").write_text(
        "scan,readings,output\n"
        + "".join(f"s{i % 4}/scan.ply,s{i % 4}/depth.csv,{i}.vtp\n" for i in range(8))
    )
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", silence_logs=50, **settings) as cluster:
        address = cluster.scheduler_address
        result_counts_at_kill = []

        def kill_worker():
            deadline = time.monotonic() + 120
            while not list(Path("dask").glob("*.json")) and time.monotonic() < deadline:
                time.sleep(0.005)
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
            result_counts_at_kill.append(len(read_results("dask")))

        kill_thread = threading.Thread(target=kill_worker)
        kill_thread.start()
        result = run_command(f"{COMMAND} -o dask --scheduler {address}")
        kill_thread.join()
        run_study = partial(mk.converge, mk.Sphere(), "knn", [200, 300], 2, measures="eigenvalues")
        cluster_errors = run_study(scheduler=address).errors["eigenvalues"]
        tasks = [partial(os._exit, 1), int, int]
        outcomes = dict(Workers(scheduler=address).run(tasks, ""))
    assert "worker died" in str(outcomes.pop(0))
    assert outcomes == {1: 0, 2: 0}
    assert result.exit_code == 0 and 0 < result_counts_at_kill[0] < 8
    run_command(f"{COMMAND} -o local -j 1")
    assert len(read_results("dask")) == 8 and read_results("dask") == read_results("local")
    np.testing.assert_array_equal(cluster_errors, run_study(n_jobs=1).errors["eigenvalues"])


@pytest.fixture
def empty_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 0, "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        yield cluster


def set_connection_timeout(timeout):
    return pytest.importorskip("dask.config").set({"distributed.comm.timeouts.connect": timeout})


def test_cluster_without_workers_is_reported_in_one_line(empty_cluster):
    with set_connection_timeout("1s"):
        result = run_command(f"{COMMAND} -o out --scheduler {empty_cluster.scheduler_address}")
    [line] = result.stderr.splitlines()
    assert result.exit_code == 2
    assert "no worker" in line and "1 s" in line


def test_only_the_crashing_task_fails_on_workers_without_nannies(empty_cluster):
    address = empty_cluster.scheduler_address
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
    command += ["--nthreads=1", "--host=127.0.0.1", "--no-dashboard"]
    processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
    workers = Workers(scheduler=address)
    try:
        empty_cluster.wait_for_workers(2, timeout=60)
        outcomes = dict(workers.run([partial(os._exit, 1), int, int, int], ""))
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert "worker died" in str(outcomes.pop(0))
    assert outcomes == {1: 0, 2: 0, 3: 0}
