import io
import json
import math
import sys
import warnings

import numpy as np
import pytest

import meshkernels as mk
from meshkernels.cli.console import print_report, rename_parameters
from meshkernels.cli.main import main

ENCODINGS = ["cp1252", "cp932", "ascii"]


def run_redirected(arguments, encoding):
    """Return the exit status, stdout and stderr. Python's redirected stdout is strict too."""
    streams = [io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2)]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit_info:
        patch.setattr(sys, "stdout", streams[0])
        patch.setattr(sys, "stderr", streams[1])
        main(arguments)
    # Click writes help in UTF-8 if the stream is ASCII.
    outputs = [stream.buffer.getvalue().decode(encoding, "replace") for stream in streams]
    return exit_info.value.code, *outputs


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_help_is_written_in_any_encoding(encoding):
    for command in main.commands:
        status, stdout, _ = run_redirected([command, "--help"], encoding)
        assert status == 0
        assert "Usage" in stdout


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_names_are_written_in_any_encoding(encoding, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "ΔTé"
    expected = name.encode(encoding, "backslashreplace").decode(encoding)
    mesh = mk.icosphere(1)
    mk.save("scan.ply", mesh)
    rows = np.column_stack([mesh.vertices, mesh.vertices[:, 0]])
    np.savetxt("table.csv", rows, "%f", ",", header=f"x,y,z,{name}", comments="", encoding="utf-8")
    arguments = ["interpolate", "scan.ply", "table.csv", "-o", f"{name}.npz"]
    arguments += ["--nu", "1", "--lengthscale", "1", "--variance", "1", "--noise-std", "0.1"]

    status, stdout, _ = run_redirected(arguments, encoding)
    assert status == 0
    assert expected in stdout
    _, stdout, _ = run_redirected([*arguments, "--json"], encoding)
    assert name in str(json.loads(stdout))
    status, _, stderr = run_redirected(["info", f"{name}.ply"], encoding)
    assert status == 2
    assert expected in stderr


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("increase noise_std, or reduce nu.", "increase --noise-std, or reduce --nu."),
        ("use engine='dense'; or max_distance=", "use --engine dense; or --max-distance"),
        ("pass noise_std=None, or skip_far=True", "pass no --noise-std, or --skip-far"),
        ("too coarse (lengthscale=1e-05)", "too coarse (--lengthscale 1e-05)"),
        ("variance must exceed the variance", "--variance must exceed the variance"),
        ("n_jobs must be an integer", "--jobs must be an integer"),
        ("choose one with --value (value=)", "choose one with --value"),
        ("use --position and --value (position=, value=).", "use --position and --value."),
        ("(--endpoints, or endpoints=, allows any)", "(--endpoints allows any)"),
        ("with decimal= (--decimal or --scan-decimal)", "with --decimal or --scan-decimal"),
    ],
)
def test_messages_name_options(message, expected):
    assert rename_parameters(message, main.commands["interpolate"], []) == expected


def test_messages_name_only_the_options_of_the_subcommand():
    actual = rename_parameters("n_clusters and noise_std", main.commands["cluster"], [])
    assert actual == "--count and noise_std"


@pytest.mark.parametrize(
    "text",
    [
        "the scan's columns 'noise_std', 'a nu b' and \"it's (value=) dim\"",
        "noise_std.csv, data/max_distance/a.ply, C:\\nu\\a.ply and dim-2.ply",
        "my nu (value=) #1/skip_far: cannot be read",
        "engine=old is read-only",
        "Sphere(dim=2, radius=1)",
    ],
)
def test_user_text_in_messages_is_unchanged(text):
    arguments = ["./my nu (value=) #1/skip_far", "--output=engine=old"]
    actual = rename_parameters(f"{text}; set noise_std", main.commands["interpolate"], arguments)
    assert actual == f"{text}; set --noise-std"


@pytest.mark.filterwarnings("default")
def test_notes_name_options_but_not_files(monkeypatch):
    def load_with_warning(path, **options):
        warnings.warn(f"{path} has a column of weights; pass weight=", stacklevel=1)
        return mk.icosphere(0)

    monkeypatch.setattr("meshkernels.io.files.load", load_with_warning)
    _, _, stderr = run_redirected(["info", "scan_decimal"], "utf-8")
    assert "note: scan_decimal has a column of weights; pass --weight" in stderr.splitlines()


def test_json_has_no_non_finite_literals(capsys):
    print_report({"a": [math.inf, -math.inf], "b": {"c": math.nan}, "d": ": Infinity"}, [], True)
    expected = {"a": ["inf", "-inf"], "b": {"c": None}, "d": ": Infinity"}
    assert json.loads(capsys.readouterr().out) == expected
