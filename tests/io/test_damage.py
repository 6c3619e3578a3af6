"""Files that are damaged, or that declare more data than they contain."""

import base64
import contextlib
import gzip
import os
import re
import struct
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import CUBE_FACES, CUBE_VERTICES

import meshkernels as mk
from meshkernels.geometry.polygons import triangulate_polygons

CUBE = mk.Mesh(CUBE_VERTICES, CUBE_FACES)
POINTS = "".join(f"{x} {y} {z}\n" for x, y, z in CUBE_VERTICES)
PLY = "ply\nformat ascii 1.0\nelement vertex 8\n" + "".join(f"property float {a}\n" for a in "xyz")
PCD = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nPOINTS 8\nDATA "
LZF_DATA = b"".join(b"\x1f" + column.tobytes() for column in CUBE_VERTICES.T.astype("<f4"))
SAMPLES = {
    "text.ply": PLY
    + "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
    + POINTS
    + "3 0 1 2\n4 4 5 7 6\n",
    "text.pcd": f"{PCD}ascii\n{POINTS}",
    "binary.pcd": f"{PCD}binary\n".encode() + CUBE_VERTICES.astype("<f4").tobytes(),
    "compressed.pcd": f"{PCD}binary_compressed\n".encode() + struct.pack("<II", 99, 96) + LZF_DATA,
    "a.pts": f"8\n{POINTS}",
    "a.xyz": POINTS,
    "a.edges": "0 1 0.5\n1 2 2\n2 0 1\n",
    "readings.csv": "Title\nx;y;z;depth (mm)\n1;2;3;4,5\n2;3;4;NA\n3;4;5;1.234,5\n",
}
SAVED_NAMES = ["a.ply", "a.obj", "a.off", "a.stl", "a.gii", "a.npz"]
NUMBERS = [b"0", b"-1", b"7", b"1e308", b"nan", b"4000000000000", b"1.5"]


def make_sample(directory, name):
    if name in SAVED_NAMES:
        mk.save(directory / name, CUBE)
        return (directory / name).read_bytes()
    return SAMPLES[name] if isinstance(SAMPLES[name], bytes) else SAMPLES[name].encode()


@pytest.mark.parametrize("name", [*SAMPLES, *SAVED_NAMES])
@settings(max_examples=60)
@given(
    st.floats(0, 0.999),
    st.integers(0, 9),
    st.binary(max_size=3) | st.sampled_from(NUMBERS),
    st.booleans(),
)
def test_fuzzed_files_load_or_raise_file_error(
    tmp_path_factory, name, position, removed_count, inserted, in_number
):
    path = tmp_path_factory.getbasetemp() / name
    content = make_sample(path.parent, name)
    start, end = int(position * len(content)), int(position * len(content)) + removed_count
    if in_number and (numbers := [*re.finditer(rb"\d+", content)]):
        start, end = numbers[int(position * len(numbers))].span()
    path.write_bytes(content[:start] + inserted + content[end:])
    with contextlib.suppress(mk.FileError):
        if name == "readings.csv":
            assert np.isfinite(mk.load_readings(path).values).all()
            return
        space = mk.load(path)
        assert np.isfinite(space.positions).all()
        assert getattr(space, "faces", np.zeros(0)).max(initial=0) < space.size


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("text.ply", b"vertex 8", b"vertex 9000000000", "9,000,000,000 vertex rows"),
        ("a.off", b"8 12", b"9000000000 12", "declares 9,000,000,000"),
        ("binary.pcd", b"POINTS 8", b"POINTS 9000000000", "9,000,000,000 points"),
        ("compressed.pcd", b"POINTS 8", b"POINTS 9000000000000", "9,000,000,000,000 points"),
        ("a.gii", b'Dimensionality="2"', b'Dimensionality="2000000000"', "six dimensions"),
    ],
)
def test_oversized_declared_count_is_rejected(tmp_path, name, old, new, message):
    (tmp_path / name).write_bytes(make_sample(tmp_path, name).replace(old, new))
    with pytest.raises(mk.FileError, match=message):
        mk.load(tmp_path / name)


def test_vtk_reading_is_thread_safe_and_restarts_a_killed_reader(tmp_path):
    def count_vertices(level):
        mk.save(path := tmp_path / f"ball {level}\n.vtp", mk.icosphere(level))
        return mk.load(path).size

    assert count_vertices(0) == 12
    for reader in psutil.Process().children():
        if reader.cmdline()[-1].endswith("vtk_arrays.py"):
            reader.kill()
            os.waitid(os.P_PID, reader.pid, os.WEXITED | os.WNOWAIT)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(count_vertices, range(4))) == [12, 42, 162, 642]


def test_vtk_oversized_counts_and_reader_crashes_raise_file_error(tmp_path):
    start = "# vtk DataFile Version 3.0\n\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS"
    (tmp_path / "a.vtk").write_text(f"{start} 9000000000 float\n{POINTS}")
    with pytest.raises(mk.FileError, match="9,000,000,000 points"):
        mk.load(tmp_path / "a.vtk")
    cells = "CELLS 1 5\n4 0 1 2 2000000000\nCELL_TYPES 1\n10\n"
    (tmp_path / "a.vtk").write_text(f"{start} 8 float\n{POINTS}{cells}")
    with pytest.raises(mk.FileError, match="damaged"):
        mk.load(tmp_path / "a.vtk")


@pytest.mark.parametrize("name", ["a.gii", "a.gii.gz", "a.mgz", "a.npz", "a.3mf", "a.xlsx"])
def test_decompression_bomb_is_rejected(tmp_path, monkeypatch, name):
    monkeypatch.setattr("meshkernels.io.decompression._MAX_UNCHECKED_BYTES", 1e6)
    path, zeros = tmp_path / name, bytes(10**7)
    if name == "a.gii":
        data = b"<Data>" + base64.b64encode(zlib.compress(zeros))
        text = make_sample(tmp_path, name).replace(b"GZipBase64Binary", b"GIFTI_ENCODING_B64GZ")
        path.write_bytes(re.sub(rb"<Data>[^<]*", data, text, count=1))
    elif name.endswith("gz"):
        path.write_bytes(gzip.compress(zeros[: 10**5]) * 100)
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("vertices.npy", zeros)
    readers = {"a.xlsx": mk.load_readings, "a.mgz": lambda path: mk.load_map(path, CUBE)}
    with pytest.raises(mk.FileError, match="over 100 times as many"):
        readers.get(name, mk.load)(path)


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", vertices=np.array([{}], dtype=object))
    for read in (mk.load, mk.load_model, lambda path: mk.load_spectrum(path, CUBE)):
        with pytest.raises(mk.FileError, match="allow_pickle=False"):
            read(tmp_path / "a.npz")


def test_triangulate_rejects_sizes_that_do_not_match_the_corners():
    with pytest.raises(mk.InputError, match="do not add up"):
        triangulate_polygons(CUBE.vertices, np.array([4, 400]), np.arange(8))
