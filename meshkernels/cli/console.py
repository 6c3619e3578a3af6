"""What the subcommands share: error lines, progress, and how results are printed."""

import io
import json
import math
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from meshkernels.errors import DisplayError, InputError
from meshkernels.signals import exit_on_sigint

# Users may expect these to accumulate, as --value and --region do.
_SINGLE_METAVARS = {"ARRAY", "COLUMN", "COLUMNS", "NAME", "THRESHOLD"}
# Unlike these and names with an underscore, a parameter such as `variance` is also a plain word.
_UNAMBIGUOUS_PARAMETERS = {"dim", "lengthscale", "nu"}
_MESSAGE_TOKEN = r"""
    # Left unchanged: the user's arguments, quoted names, and calls such as Sphere(dim=2).
    (?<!\w) (?: {user_text} | '[^']*' | "[^"]*" | \w+\([^()]*\) ) (?!\w)
    # Parameters that repeat an option: "--value (value=)", "--weight, or weight=,".
    | \ \( (?P<repeated>\w+)=[^()]* \) | ,\ or\ (?P<alternative>\w+)=,
    # A parameter that explains its own options: "decimal= (--decimal for ...)".
    | \w+=\ \( (?P<explanation>--[^()]*) \)
    # A parameter as a whole word, with any value: "noise_std", "engine='dense'".
    | (?<![^\s(]) (?P<name>\w+) (?: = (?P<value> '[^']*' | \([^()]*\) | [\w.+-]*\w | ) )?
      (?= [,;:.)]* (?:\s|$) )
"""
FILE_PATH = click.Path(path_type=Path, readable=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
dim_option = click.option(
    "--dim", default=2, show_default=True, help="The dimension of a point cloud: 1 for a curve."
)
solver_option = click.option(
    "--solver",
    type=click.Choice(["builtin", "cholmod"]),
    default="builtin",
    show_default=True,
    help="The sparse Cholesky solver.",
)
jobs_option = click.option(
    "-j",
    "--jobs",
    type=int,
    metavar="N",
    help="The number of worker processes; -1 is one for each core.",
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask cluster."
)
boundary_option = click.option(
    "--boundary",
    type=click.Choice(["neumann", "dirichlet"]),
    default="neumann",
    show_default=True,
    help="The boundary condition: zero normal derivative, or zero value.",
)
extend_boundary_option = click.option(
    "--extend-boundary/--no-extend-boundary",
    default=True,
    help="Continue the field past a Neumann boundary or a mask (default), or reflect it there.",
)


class CommandGroup(click.Group):
    """Prints each error or warning as one line, and exits with status 2 on bad input."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # A redirected stream has the system's code page, which may lack a character that we print.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        return super().main(*args, **kwargs)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Reject a repeated option of which Click would silently use only the last value."""
        name, command, arguments = super().resolve_command(ctx, args)
        if command is None:
            return name, command, arguments
        parameters = []
        ctx.meta["arguments"] = tuple(arguments)
        # The subcommand reports its own usage errors.
        with suppress(click.UsageError):
            parser = command.make_parser(click.Context(command))
            parameters = parser.parse_args(list(arguments))[2]
        for parameter, count in Counter(parameters).items():
            if count > 1 and not parameter.multiple and parameter.metavar in _SINGLE_METAVARS:
                raise InputError(f"{parameter.opts[-1]} is given {count} times; expected once")
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings(), exit_on_sigint():
            print_note = partial(print_message, ctx, "note")
            warnings.showwarning = lambda message, *_, **__: print_note(str(message))
            try:
                return super().invoke(ctx)
            except (InputError, DisplayError) as error:
                print_message(ctx, "error", str(error))
            except MemoryError as error:
                hint = "use a coarser scan or fewer observations"
                print_status(f"error: out of memory ({error}); {hint}")
        ctx.exit(2)


def rename_parameters(message: str, command: click.Command, arguments: Iterable[str | Path]) -> str:
    """Return `message` with each library parameter replaced by the option of `command` for it.

    Quoted text, and the file and column names among the user's `arguments`, are left unchanged.
    """
    options = {}
    for option in command.params:
        if isinstance(option, click.Option):
            # The library's `k` and `n` are the short forms of --count.
            options[option.opts[0].lstrip("-")] = option.opts[-1]
            options[str(option.name)] = option.opts[-1]
    if "jobs" in options:
        options["n_jobs"] = options["jobs"]
    values = [re.sub(r"^--[\w-]+=?", "", str(argument)) for argument in arguments]
    parts = sorted((part for value in values for part in Path(value).parts), key=len, reverse=True)
    user_text = "|".join(map(re.escape, parts)) or "(?!)"

    def replace_token(match: re.Match[str]) -> str:
        if match["explanation"]:
            return match["explanation"]
        if name := match["repeated"] or match["alternative"]:
            if name in options and options[name] in message:
                return ""
            return match[0][:2] + rename_parameters(match[0][2:], command, parts)
        name, value = match.group("name", "value")
        if name not in options:
            return match[0]
        if value is None:
            is_subject = message.startswith(f"{name} must ") and match.start() == 0
            is_parameter = is_subject or "_" in name or name in _UNAMBIGUOUS_PARAMETERS
            return options[name] if is_parameter else name
        if value in ("None", "False"):
            return f"no {options[name]}"
        if value in ("", "True"):
            return options[name]
        return f"{options[name]} {value.strip("'")}"

    pattern = re.compile(_MESSAGE_TOKEN.format(user_text=user_text), re.VERBOSE)
    return pattern.sub(replace_token, message)


def print_message(ctx: click.Context, level: str, message: str, paths: Iterable[Path] = ()) -> None:
    """Print an error or a note in terms of the subcommand's options. `paths` are left unchanged."""
    root = ctx.find_root()
    if root.invoked_subcommand:
        assert isinstance(root.command, click.Group)
        command = root.command.commands[root.invoked_subcommand]
        message = rename_parameters(message, command, [*root.meta["arguments"], *paths])
    print_status(f"{level}: {message}")


def _replace_control_characters(text: str) -> str:
    """Return `text` as one line, so that a file's contents cannot inject terminal escapes."""
    return "".join(character if character.isprintable() else " " for character in text)


def print_status(line: str) -> None:
    """Print a line to standard error, above any progress bar."""
    from tqdm import tqdm

    tqdm.write(_replace_control_characters(line), sys.stderr)


@contextmanager
def report_progress(quiet: bool) -> Iterator[None]:
    """Unless `quiet`, show progress bars, and a notice if Numba has to compile."""
    from numba.core import event

    from meshkernels.progress import show_progress

    class CompileListener(event.Listener):
        is_muted = quiet

        def on_start(self, compile_event: event.Event) -> None:
            dispatcher = compile_event.data["dispatcher"]
            if not self.is_muted and dispatcher.targetoptions.get("nogil"):
                self.is_muted = True
                hint = "later runs skip this"
                if not dispatcher.stats.cache_path:
                    hint = "to do so only once, set NUMBA_CACHE_DIR to a writable directory"
                print_status(f"Compiling for this machine; {hint}.")

        def on_end(self, compile_event: event.Event) -> None:
            pass

    with show_progress(not quiet), event.install_listener("numba:compile", CompileListener()):
        yield


def _replace_non_finite(value: Any) -> Any:
    """Replace the numbers that JSON lacks: infinities by "inf" and "-inf", and NaN by null."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def print_report(report: dict[str, Any], rows: Iterable[tuple[str, str]], as_json: bool) -> None:
    """Print `report` as JSON, or else the `rows` in two columns."""
    if as_json:
        click.echo(json.dumps(_replace_non_finite(report), indent=2))
        return
    rows = list(rows)
    label_width = max(len(label) for label, _ in rows)
    for label, text in rows:
        click.echo(_replace_control_characters(f"{label:<{label_width}}  {text}"), sys.stdout)
