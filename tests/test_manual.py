import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import meshkernels as mk
from meshkernels.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
BLOCKS = re.compile(r"```(python|sh)\n(.*?)```", re.DOTALL)
REFERENCE = runpy.run_path(str(ROOT / "docs/reference.py"))
# A docstring with known sections, each parameter with a type and a description, and a result.
NUMPYDOC_CHECKS = {"GL06", "GL07", "GL08", "PR01", "PR02", "PR03", "PR04", "PR07", "RT01", "RT03"}


def check_demo(report):
    output = mk.load("thickness.vtp").data
    is_predicted = np.isfinite(output["std"])

    def read_number(label):
        return float(re.search(rf"(?m)^{label} +([\d.]+)", report)[1])

    assert read_number("observations") == 800
    assert f"at {is_predicted.sum() - 800:,} unobserved vertices" in report
    assert read_number("held-out RMSE") < 0.85 * output["thickness"][is_predicted].std()
    assert read_number("held-out coverage") == pytest.approx(95, abs=2)
    assert read_number("95% intervals cover") == pytest.approx(95, abs=2)
    assert read_number("local coverage") > 88
    assert output["lower"][is_predicted].min() > 0
    assert np.median(output["thickness"][~is_predicted]) < 0.5


def check_worn_spot(report):
    output = mk.load("wall.vtp").data
    assert output["mean"].min() == pytest.approx(1.4, abs=0.1)
    assert output["probability"].max() > 0.99
    assert "down-weighted" not in report


# Each gets the printed report of the page's `meshkernels interpolate`.
OUTPUT_CHECKS = {"README.md": check_demo, "docs/tutorials/scan.md": check_worn_spot}
# From their first Python block on, these fit the faster model. `OUTPUT_CHECKS` test the default.
STATIONARY_PAGES = {
    "README.md",
    "docs/regression.md",
    "docs/studies.md",
    "docs/tutorials/brain.md",
    "docs/tutorials/globe.md",
}


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if BLOCKS.search(text)])
def test_code_blocks_run(page, tmp_path, monkeypatch, disable_model_selection):
    monkeypatch.chdir(tmp_path)
    CliRunner().invoke(main, "example")
    namespace, shown_scenes = {}, []
    monkeypatch.setattr("meshkernels.viz.plot.show_scene", shown_scenes.append)
    for language, block in BLOCKS.findall(PAGES[page]):
        if language == "python":
            if page in STATIONARY_PAGES:
                disable_model_selection()
            exec(block, namespace)
            continue
        for program, arguments in re.findall(r"(?m)^(\S+) (.*?)(?: +#.*)?$", block):
            # CI itself installs, and runs make.
            if program not in ("make", "pip"):
                result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                assert (program, result.exit_code) == ("meshkernels", 0), result.stderr
                if arguments.startswith("interpolate") and page in OUTPUT_CHECKS:
                    OUTPUT_CHECKS[page](result.stdout)
    assert len(shown_scenes) == sum(
        block.count("--show") for _, block in BLOCKS.findall(PAGES[page])
    )
    namespace.pop("patchy", None)
    namespace.pop("maps", None)
    if page == "README.md":
        # The results are NaN outside the mask.
        names = "mean", "std", "lower", "upper"
        namespace = {name: namespace[name][namespace["scan"].used] for name in names}
    arrays = [a for a in namespace.values() if isinstance(a, np.ndarray) and a.dtype.kind != "U"]
    assert arrays and all(np.isfinite(array).all() for array in arrays)


@pytest.mark.parametrize("page", PAGES)
def test_links_names_and_options_exist(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / (target or Path(page).name)
        assert "://" in target or path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in headings]
    assert set(re.findall(r"\bmk\.(\w+)", PAGES[page])) <= set(mk.__all__)
    parameters = [parameter for command in main.commands.values() for parameter in command.params]
    options = {name for p in parameters for name in (*p.opts, *p.secondary_opts)}
    if "benchmarks" not in page:
        assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", PAGES[page])) <= {"--help", *options}


def test_reference_is_current_and_complete():
    page = REFERENCE["format_page"]()
    assert page + "\n" == PAGES["docs/reference.md"], "run `make reference`"
    assert all(re.search(rf"(### |mk\.){name}\b", page) for name in mk.__all__)


def find_docstring_errors(path):
    target = pkgutil.resolve_name(path)
    if path.removeprefix("meshkernels.") in REFERENCE["RESULT_TYPES"]:
        attributes = NumpyDocString(target.__doc__)["Attributes"]
        documented = {name for attribute in attributes for name in attribute.name.split(", ")}
        return sorted(set(getattr(target, "_fields", ())) - documented)
    if not callable(target) or (isinstance(target, type) and issubclass(target, Exception)):
        return [] if inspect.getdoc(target) else ["no docstring"]
    return [message for code, message in validate(path)["errors"] if code in NUMPYDOC_CHECKS]


def test_public_docstrings_are_complete():
    paths = REFERENCE["list_public_paths"]()
    paths += [member for path in paths for member in REFERENCE["list_member_paths"](path)]
    assert {path: errors for path in paths if (errors := find_docstring_errors(path))} == {}


def test_example_does_not_overwrite_files(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    result = CliRunner().invoke(main, ["example", str(tmp_path)])
    assert (result.exit_code, [path.read_text() for path in tmp_path.iterdir()]) == (2, ["mine"])
