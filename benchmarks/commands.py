"""Time each subcommand in a new process: on the bundled example, and at several mesh sizes."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from harness import STATIONARY_OPTIONS, make_smooth_field, measure_command, resize_mesh

import meshkernels as mk

INTERPOLATE = " ".join(["interpolate", *STATIONARY_OPTIONS])


def report_command(label, command, repeat_count=2, **environment):
    results = [measure_command(command.split(), **environment) for _ in range(repeat_count)]
    seconds, memory = min(results)
    print(f"  {label:32}{seconds:7.2f} s {memory:6.2f} GB", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("mesh", type=Path)
parser.add_argument("--sizes", type=int, nargs="*", default=[1000, 50_000, 1_000_000])
arguments = parser.parse_args()
source_mesh = mk.load(arguments.mesh)
rng = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as directory:
    os.chdir(directory)
    measure_command(["example"])
    demo = (
        "interpolate assets/cortex.ply assets/thickness.csv --mask cortex --truth thickness "
        "-o out.vtp --picture out.png --diagnostics diagnostics.png -q"
    )
    report_command("--help", "--help")
    report_command("the demo, compiling first", demo, 1, NUMBA_CACHE_DIR=directory)
    report_command("the demo", demo, 3)
    report_command("converge sphere lumped knn", "converge sphere lumped knn -q")
    for size in arguments.sizes:
        print(f"{size:,} vertices")
        mesh = resize_mesh(source_mesh, size)
        mk.save("scan.ply", mesh)
        indices = rng.choice(mesh.size, 1000)
        values = make_smooth_field(mesh)[indices] + rng.normal(0, 0.05, len(indices))
        np.savetxt("data.csv", np.column_stack([mesh.vertices[indices], values]), delimiter=",")
        repeat_count = 2 if size < 200_000 else 1
        report_command("info", "info scan.ply", repeat_count)
        report_command(
            "interpolate", f"{INTERPOLATE} scan.ply data.csv -o out.ply -q", repeat_count
        )
        manifest_rows = "".join(f"scan.ply,data.csv,{i}.ply\n" for i in range(4))
        Path("scans.csv").write_text("scan,readings,output\n" + manifest_rows)
        for label in ("a manifest of 4", "the same, already done"):
            report_command(label, f"{INTERPOLATE} --manifest scans.csv -o batch{size} -q", 1)
        converge = "converge sphere lumped"
        report_command(converge, f"{converge} --sizes {size} -q", repeat_count)
        for name in ("modes", "sample", "cluster"):
            report_command(name, f"{name} scan.ply -o out.ply -q", repeat_count)
