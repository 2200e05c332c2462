"""`ntl evaluate`: an offline comparison of models on the loaded logs."""

from datetime import date
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ntl_tasks.cli.context import Raw, build_day_option, open_project
from ntl_tasks.common.timestamps import HOUR_US
from ntl_tasks.errors import NtlError, report_full_disk

app = typer.Typer()

Protocol = StrEnum("Protocol", ["paper", "replay", "ratings"])


@app.command()
def evaluate(
    context: typer.Context,
    protocol: Annotated[Protocol, typer.Option(help="New users by day, all by hour, or ratings.")] = Protocol.paper,
    first: Annotated[date | None, build_day_option("--from", "Default: six days before --to.")] = None,
    last: Annotated[date | None, build_day_option("--to", "Default: the last finished day of normal volume.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="A name, or package.module:Class. Repeatable.")] = None,
    baseline: Annotated[str | None, typer.Option(help="The model that the others are compared with.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=A,B,C", help="Try each value of a setting.")
    ] = None,
    lag: Annotated[int, typer.Option(min=0, max=1440, metavar="MINUTES", help="Replay with reads arriving late.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the metrics as JSON.")] = False,
    lists: Annotated[Path | None, typer.Option(metavar="FILE", help="Write every list to this CSV file.")] = None,
    raw: Raw = False,
) -> None:
    """Compare models on held-out reads. Publishes nothing."""
    if lag and protocol != Protocol.replay:
        raise NtlError("--lag needs --protocol replay.")
    if protocol == Protocol.ratings and (first or last or lists):
        raise NtlError("The ratings protocol uses all ratings and makes no lists: drop --from, --to and --lists.")
    with open_project(context, read_only=True, pooled=True) as project:
        from ntl_tasks.admin.compare import ExperimentConfig, get_default_models, run_experiment, select_evaluation_days
        from ntl_tasks.cli.metric_tables import LISTS_HEADER, format_model_label, print_json, print_tables, write_lists
        from ntl_tasks.config.sweep import expand_sweep
        from ntl_tasks.evaluation.comparison import DEFAULT_BASELINES, build_comparison_table

        settings = project.settings
        models = list(dict.fromkeys([*(model or get_default_models(protocol, settings)), *filter(None, [baseline])]))
        days = [] if protocol == Protocol.ratings else select_evaluation_days(project, first, last)
        variants = expand_sweep(settings, assignments or [])
        experiment = ExperimentConfig(protocol.value, models, variants, days, lag * HOUR_US // 60)
        if lists:
            with report_full_disk(lists.absolute().parent), lists.open("wb") as file:
                file.write(LISTS_HEADER)
                metric_sums = run_experiment(project, experiment, partial(write_lists, file, settings, raw=raw))
        else:
            metric_sums = run_experiment(project, experiment, lambda *_: None)

    default_baseline = DEFAULT_BASELINES.get(protocol, "")
    baseline_model = baseline or (default_baseline if default_baseline in models else models[0])
    comparison = build_comparison_table(metric_sums, baseline_model)
    if as_json:
        print_json(comparison, with_differences=bool(baseline or assignments))
    elif comparison.empty:
        print(f"No user could be evaluated under the {protocol} protocol from {days[0]} to {days[-1]}.")
    else:
        variant, first_settings = next(iter(variants.items()))
        print_tables(comparison, format_model_label(baseline_model, variant), first_settings.serving.k)
