"""Reading and writing. Files only need not be the bottleneck, so they are timed without peers."""

from functools import partial

import nibabel
import numpy as np
from harness import make_smooth_field

import meshkernels as mk

WRITABLE_SUFFIXES = ["ply", "obj", "off", "stl", "vtp", "vtk", "gii", "npz"]


def generate_read_jobs(mesh, directory, is_selected):
    def export_with_trimesh(path, **options):
        mk.to_object(mesh, "trimesh").export(path, **options)

    def write_mixed_polygons(path):
        with path.open("w") as stream:
            stream.write(f"ply\nformat ascii 1.0\nelement vertex {mesh.size}\n")
            stream.writelines(f"property float {axis}\n" for axis in "xyz")
            stream.write(f"element face {len(mesh.faces) + 1}\n")
            stream.write("property list uchar int vertex_indices\nend_header\n")
            np.savetxt(stream, mesh.vertices, "%.6f")
            np.savetxt(stream, mesh.faces, "3 %d %d %d")
            stream.write("4 0 1 2 3\n")

    def write_freesurfer(path):
        nibabel.freesurfer.write_geometry(path, mesh.vertices, mesh.faces)

    writers = {
        suffix.upper(): (suffix, lambda path: mk.save(path, mesh)) for suffix in WRITABLE_SUFFIXES
    }
    writers |= {
        "PLY as text": ("ply", partial(export_with_trimesh, encoding="ascii")),
        "PLY of mixed polygons": ("ply", write_mixed_polygons),
        "OBJ with normals": ("obj", partial(export_with_trimesh, include_normals=True)),
        "STL as text": ("stl", partial(export_with_trimesh, file_type="stl_ascii")),
        "GLB": ("glb", export_with_trimesh),
        "3MF": ("3mf", export_with_trimesh),
        "FreeSurfer": ("pial", write_freesurfer),
    }
    for name, (suffix, write) in writers.items():
        if is_selected(f"read {name}"):
            path = directory / f"scan.{suffix}"
            write(path)
            yield f"read {name}", partial(mk.load, path), {}


def generate_table_jobs(mesh, directory, is_selected):
    indices = np.arange(mesh.size)
    observations = np.column_stack([mesh.vertices, make_smooth_field(mesh)])
    colored_points = np.column_stack([mesh.vertices, *[indices % 256] * 3])
    edges = mesh.edges[np.less(*mesh.edges.T)][: mesh.size]
    cases = {
        "XYZ": ("a.xyz", mesh.vertices, "%.6f", ""),
        "XYZ with colors": ("a.xyz", colored_points, "%.6f %.6f %.6f %d %d %d", ""),
        "observations": ("a.csv", observations, "%.6f,%.6f,%.6f,%.6f", "x,y,z,value"),
        "observations with labels": (
            "a.csv",
            np.column_stack([indices, observations]),
            "site %d" + ",%.6f" * 4,
            "site,x,y,z,value",
        ),
        "observations, decimal commas": ("a.csv", observations, "%.6f;" * 4, "x;y;z;value"),
        "edges": ("a.edges", edges, "%d %d", ""),
        "edges with labels": ("a.edges", edges, "n%d n%d", ""),
        "edges from NetworkX": ("a.edges", edges, "%d %d {'weight': 0.5}", ""),
    }
    for name, (filename, rows, row_format, header) in cases.items():
        if is_selected(f"read {name}"):
            path = directory / filename
            np.savetxt(path, rows, row_format, header=header, comments="")
            if "decimal commas" in name:
                path.write_text(path.read_text().replace(".", ","))
            yield f"read {name}", partial(mk.load_readings if header else mk.load, path), {}
    if is_selected("read a map"):
        path = directory / "lh.curv"
        nibabel.freesurfer.write_morph_data(path, make_smooth_field(mesh))
        yield "read a map", partial(mk.load_map, path, mesh), {}
    if is_selected("save and load 20 modes"):
        spectrum = mk.Mesh(mesh.vertices, mesh.faces).spectrum(20)

        def save_and_load():
            mk.save_spectrum(directory / "modes.npz", spectrum)
            return mk.load_spectrum(directory / "modes.npz", mesh)

        yield "save and load 20 modes", save_and_load, {}


def generate_write_jobs(mesh, directory, is_selected):
    for suffix in [*WRITABLE_SUFFIXES, "csv"]:
        name = f"write {suffix.upper()}"
        if is_selected(name):
            yield name, partial(mk.save, directory / f"written.{suffix}", mesh), {}
