"""Check that the dependencies resolve to wheels alone on each platform and Python version.

pip's `--platform` evaluates environment markers for the host, so uv resolves them instead.
"""

import ast
import os
import subprocess
import sys
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"
PLATFORMS = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-manylinux_2_28"]
PYTHON_VERSIONS = ["3.14", "3.15"]


def read_pip_settings() -> dict[str, str]:
    """Return pip's settings. Environment variables take precedence over files."""
    listing = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-m", "pip", "config", "list"], encoding="utf-8"
    )
    settings = {}
    for line in sorted(listing.splitlines(), key=lambda line: line.startswith(":env:")):
        key, _, value = line.partition("=")
        section, _, name = key.rpartition(".")
        if section in ("global", "install", ":env:"):
            settings[name] = ast.literal_eval(value)
    return settings


def make_uv_environment() -> dict[str, str]:
    """Return an environment in which uv uses pip's package sources, which it does not read."""
    settings = read_pip_settings()
    variables = {
        "UV_INDEX_URL": settings.get("index-url"),
        "UV_EXTRA_INDEX_URL": settings.get("extra-index-url"),
        "UV_FIND_LINKS": ",".join(settings.get("find-links", "").split()),
        "SSL_CERT_FILE": settings.get("cert"),
        # Like pip, consider the versions on all indexes.
        "UV_INDEX_STRATEGY": "unsafe-best-match",
    }
    return os.environ | {name: value for name, value in variables.items() if value}


def main() -> int:
    project = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]
    requirements = "\n".join(project["dependencies"] + project["optional-dependencies"]["dask"])
    environment = make_uv_environment()
    exit_status = 0
    for platform in PLATFORMS:
        for version in PYTHON_VERSIONS:
            command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--only-binary", ":all:"]
            command += ["--python-platform", platform, "--python-version", version]
            command += ["--python", sys.executable, "--no-python-downloads"]
            result = subprocess.run(
                command, input=requirements, env=environment, capture_output=True, encoding="utf-8"
            )
            if result.returncode:
                print(f"{platform}, Python {version}: failed\n{result.stderr}")
                exit_status = 1
            else:
                print(f"{platform}, Python {version}: passed")
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
