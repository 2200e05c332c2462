"""Whole runs from loaded logs: a day of NTL against a plain script, and the default run and refresh against bare COPY.

Each daily run starts without artifacts, so it fits twice. `ntl`'s times include starting the process.
"""

import argparse
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import (
    LAST_DAY,
    PRESET_NAMES,
    copy_raw_logs,
    create_temporary_project,
    fetch_rows,
    get_benchmark_directory,
    measure_call,
    measure_ntl,
    prepare_sample,
    print_table,
)
from ntl_tasks.config.settings import RetentionSettings

PARTS = ("refresh", "daily", "script")
# The plain script's work: the paper's models, without the cap per category.
NTL_ONLY_SETTINGS = '\n[serving]\ncold_model = "ntl_c2"\nwarm_model = "poprank_c2"\nmax_category_share = 1\n'


def run_plain_script(url):
    from benchmarks.plain_script import run_day

    return run_day(url, LAST_DAY)


@contextmanager
def create_sample_project(settings_path):
    """Yield the environment of a project on a sample's logs, with an editable copy of its ntl.toml."""
    with tempfile.TemporaryDirectory(prefix="project-", dir=get_benchmark_directory()) as directory:
        for source in ("reads", "articles", "installs"):
            (Path(directory) / source).symlink_to(settings_path.parent / source)
        with create_temporary_project(Path(shutil.copy(settings_path, directory))) as environment:
            yield environment


def compile_kernels():
    """Fill the cache of numba kernels, to exclude JIT compilation from the times."""
    with create_sample_project(prepare_sample("tiny")) as environment:
        measure_refresh(environment)
        measure_daily_run(environment)
        measure_ntl_day(environment)


def measure_steps(environment, *arguments):
    """Return the command's measurement, and the seconds of each of its steps."""
    measurement = measure_ntl(environment, *arguments)
    latest = "SELECT run_id FROM ntl.steps ORDER BY started_at DESC LIMIT 1"
    steps = fetch_rows(
        environment, f"SELECT step, seconds FROM ntl.steps WHERE run_id = ({latest}) ORDER BY started_at"
    )
    return measurement, steps


def measure_refresh(environment):
    """Measure a typical refresh: the day's fit is cached, and there is an old release to prune."""
    for hour in range(13 - RetentionSettings().refresh_releases, 13):
        measure_ntl(environment, "refresh", "--at", f"{LAST_DAY}T{hour:02}:00Z")
    return measure_steps(environment, "refresh", "--at", f"{LAST_DAY}T13:00Z")


def measure_daily_run(environment):
    shutil.rmtree(Path(environment["NTL_HOME"]) / "artifacts", ignore_errors=True)
    return measure_steps(environment, "run", "--day", LAST_DAY)


def measure_ntl_day(environment):
    with Path(environment["NTL_CONFIG"]).open("a") as file:
        file.write(NTL_ONLY_SETTINGS)
    return measure_daily_run(environment)


def compare_results(environment, script_metrics):
    """Return rows of (quantity, ntl's, the script's, whether they agree). Tie-breaking differs, hence tolerances."""
    ((ntl_count, script_count, common_count, cold_gap, warm_gap),) = fetch_rows(
        environment,
        """SELECT count(served.user_id), count(script.user_id), count(gap),
                  avg(gap) FILTER (WHERE model = 'ntl_c2'), max(gap) FILTER (WHERE model <> 'ntl_c2')
           FROM (SELECT user_id, model, score FROM ntl.recommendations WHERE rank = 1) AS served
           FULL JOIN bare.lists AS script USING (user_id),
           LATERAL (SELECT abs(score / scores[1] - 1) AS gap) AS difference""",
    )
    rows = [
        ["users with a list", ntl_count, script_count, ntl_count == script_count == common_count],
        ["cold users' best score, mean relative gap", cold_gap, "", cold_gap < 0.05],
        ["warm users' best score, largest relative gap", warm_gap, "", warm_gap < 1e-5],
    ]
    for model, (script_users, script_ndcg) in script_metrics.items():
        ((users, ndcg),) = fetch_rows(
            environment,
            "SELECT users, value FROM ntl.metrics WHERE (day, protocol, model, metric) = (%s, 'paper', %s, 'ndcg')",
            LAST_DAY,
            model,
        )
        # A mean of values in [0, 1] has a variance of at most mean / users.
        tolerance = 3 * ((ndcg + script_ndcg) / users) ** 0.5
        is_consistent = users == script_users and abs(ndcg - script_ndcg) <= tolerance
        cells = f"{ndcg:.4f} ({users})", f"{script_ndcg:.4f} ({script_users})"
        rows.append([f"{model}: NDCG (users)", *cells, is_consistent])
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=PRESET_NAMES, default="paper")
    parser.add_argument("--times", type=float, default=1, help="scales the sample; at 10, leave out the script")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    settings_path, size = prepare_sample(options.shape, options.times), f"{options.shape} × {options.times:g}"
    compile_kernels()
    with create_sample_project(settings_path) as environment:
        url = environment["NTL_DATABASE_URL"]
        copy = measure_call(copy_raw_logs, url, settings_path.parent)
        results = {f"bare COPY of {copy.result:,} rows": copy, "ntl load": measure_ntl(environment, "load")}
        comparisons = []
        for part, name, measure_part in (
            ("refresh", "refresh", measure_refresh),
            ("daily", "default daily run", measure_daily_run),
            ("script", "NTL day", measure_ntl_day),
        ):
            if part in options.parts:
                results[name], steps = measure_part(environment)
                print_table(f"Steps of the {name} ({size})", ["step", "seconds"], steps)
        if "script" in options.parts:
            results["plain script"] = measure_call(run_plain_script, url)
            comparisons = compare_results(environment, results["plain script"].result)
    print_table(
        f"Whole runs ({size})",
        ["work", "seconds", "× bare COPY", "peak MB"],
        [[name, run.seconds, run.seconds / copy.seconds, run.peak_mb] for name, run in results.items()],
    )
    if comparisons:
        ntl, script = results["NTL day"], results["plain script"]
        replay = dict(steps)["holdout.evaluate.replay"]
        print(
            f"\nThe NTL day is {script.seconds / ntl.seconds:.2f} times as fast as the plain script, in "
            f"{ntl.peak_mb / script.peak_mb:.2f} of its memory. Without the replay, which the script does not do, "
            f"it is {script.seconds / (ntl.seconds - replay):.2f} times."
        )
        print_table("Results", ["quantity", "ntl", "plain script", "agree"], comparisons)
        if not all(row[-1] for row in comparisons):
            raise SystemExit("The results of ntl and the plain script differ.")


if __name__ == "__main__":
    main()
