"""The command's entry point. Subcommands import the library lazily, so `--help` is fast."""

import gc

import click

from meshkernels import __version__
from meshkernels.cli.cluster import cluster
from meshkernels.cli.console import CommandGroup
from meshkernels.cli.converge import converge
from meshkernels.cli.example import example
from meshkernels.cli.info import info
from meshkernels.cli.interpolate import interpolate
from meshkernels.cli.modes import modes
from meshkernels.cli.sample import sample


@click.group(cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="meshkernels")
def main() -> None:
    """Gaussian processes and spectral geometry on 3D scans."""


main.add_command(interpolate)
main.add_command(info)
main.add_command(modes)
main.add_command(sample)
main.add_command(cluster)
main.add_command(converge)
main.add_command(example)


def run() -> None:
    """Run the command as the process's main program."""
    # At the default threshold, garbage collection takes a fifth of the import time.
    gc.set_threshold(100_000)
    main(prog_name="meshkernels")
