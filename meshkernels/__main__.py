"""`python -m meshkernels` is the command."""

from meshkernels.cli.main import run

run()
