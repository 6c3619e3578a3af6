"""Convergence studies, from names to a table and a chart."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from meshkernels.convergence.study import RunResult, Study, StudyPlan
from meshkernels.geometry.affinity import GRAPH_KINDS
from meshkernels.io.atomic import make_directory
from meshkernels.io.studies import check_table_path, save_studies
from meshkernels.jobs.result_cache import run_cached
from meshkernels.jobs.spaces import NAMED_SPACES
from meshkernels.parallel.processes import Workers
from meshkernels.viz.charts import check_chart_path, plot_studies


def run_studies(
    space_name: str,
    methods: Sequence[str],
    output: Path | None,
    picture: Path | None,
    graph_options: dict[str, Any],
    workers: Workers,
    **settings: Any,
) -> list[Study]:
    """Run a study of each method on the named space. Graph methods take `graph_options`.

    Each run is cached in a directory beside `output`.
    """
    if output:
        check_table_path(output)
    if picture:
        check_chart_path(picture)
    space = NAMED_SPACES[space_name]()
    has_graph = any(method in GRAPH_KINDS for method in methods)
    plans = []
    for method in dict.fromkeys(methods):
        # If no method is a graph, the plan gets the options in order to reject them.
        options = graph_options if method in GRAPH_KINDS or not has_graph else {}
        plans.append(StudyPlan.from_arguments(space, method, **settings, options=options))
    if output:
        cache_directory = output.with_suffix(".runs").absolute()
        make_directory(cache_directory)
        studies = [plan.run_all(workers, partial(_run_case, cache_directory)) for plan in plans]
        save_studies(output, *studies)
    else:
        studies = [plan.run_all(workers) for plan in plans]
    if picture:
        plot_studies(*studies, picture=picture)
    return studies


def _run_case(cache_directory: Path, plan: StudyPlan, size: int, seed: int) -> RunResult:
    settings = plan.space, plan.measures, plan.modes, plan.nu, plan.lengthscale, plan.options
    cache_path = cache_directory / f"{plan.discretisation}-{size}-{seed}.json"
    result, _ = run_cached(cache_path, partial(plan.run_case, size, seed), repr(settings))
    return RunResult(*result)
