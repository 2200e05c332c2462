"""ntl.recommend against a bare primary-key lookup, its latency during a publish, and the disk usage of a day.

python -m benchmarks.serving [PRESET]
"""

import re
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg2

from benchmarks import harness
from ntl_tasks.config import read_project_file
from ntl_tasks.local.binaries import find_postgres_binaries
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.store.db.engine import Database

SECONDS = 2
ROUNDS = 3  # the queries alternate, so that a load spike does not affect only one
LOADS = [(mode, clients) for mode in ("simple", "prepared") for clients in (1, 4)]
BASELINE_QUERY = "SELECT * FROM bare_lists WHERE user_id = 'u' || :user"
RECOMMEND_QUERY = "SELECT * FROM ntl.recommend('u' || :user)"

# The baseline: one precomputed row per user, with no scores, reasons or rules.
BARE_LISTS = """
    CREATE TABLE bare_lists AS
    SELECT user_id COLLATE "default", ARRAY(
        SELECT article_id FROM ntl_data.expand_entries(release_id, candidate_indices, scores, reason_codes, 1, 15)
    ) AS articles
    FROM ntl_data.user_recommendations;
    ALTER TABLE bare_lists ADD PRIMARY KEY (user_id)"""
MISMATCH_COUNT = """
    SELECT count(*) FROM (SELECT * FROM bare_lists LIMIT 2000) AS bare
    WHERE articles <> ARRAY(SELECT article_id FROM ntl.recommend(user_id) ORDER BY rank)"""
RULES = """
    INSERT INTO ntl.blocks (article_id) SELECT article_id FROM ntl.articles WHERE hashtext(article_id) % 150 = 0;
    INSERT INTO ntl.pins (article_id, rank)
    SELECT article_id, 3 FROM ntl_data.candidates WHERE article_id NOT IN (SELECT article_id FROM ntl.blocks) LIMIT 1"""
SIZES = """
    SELECT (sum(size) FILTER (WHERE is_release))::float, (sum(size) FILTER (WHERE NOT is_release))::float,
           (SELECT count(DISTINCT day) FROM ntl_data.event_segments WHERE event_type = 'reads')
    FROM pg_class, pg_total_relation_size(oid) AS size,
         LATERAL (SELECT relname IN ('user_recommendations', 'candidates', 'reasons') AS is_release) AS kind
    WHERE relnamespace = 'ntl_data'::regnamespace AND relkind = 'r'"""


def main(preset: str = "paper") -> None:
    with harness.create_temporary_project(harness.prepare_sample(preset)) as environment:
        harness.measure_ntl(environment, "load")
        harness.measure_call(score_release, environment)
        measurement = harness.measure_call(publish_and_prune, environment, setup=open_project)
        url, home = environment["NTL_DATABASE_URL"], Path(environment["NTL_HOME"])
        release_bytes, log_bytes, days = execute_sql(url, SIZES)
        fit_bytes = sum(path.stat().st_size for path in home.glob("artifacts/*.fit.*"))
        (user_count,) = execute_sql(url, f"{BARE_LISTS}; SELECT count(*) FROM bare_lists")
        assert execute_sql(url, MISMATCH_COUNT) == (0,), "ntl.recommend and the bare table disagree"
        execute_sql(url, "VACUUM ANALYZE")
        execute_sql(url, "CHECKPOINT")
        bench = Pgbench(url, home, user_count)

        rates = [["none", *bench.compare_rates(*load)] for load in LOADS]
        latencies = [["at rest", *bench.measure_latency(time.sleep, SECONDS)]]
        latencies.append(["publish and prune", *bench.measure_latency(publish_in_child, environment)])
        execute_sql(url, RULES)
        rates += [["1 in 150 blocked, a pin", *bench.compare_rates(*load)] for load in LOADS]

    header = ["rules", "protocol", "clients", "bare lookups/s", "ntl.recommend/s", "ratio"]
    harness.print_table(f"Serving {user_count:,} users", header, rates)
    harness.print_table("Latency of one client", ["while", "seconds", "median ms", "p99 ms", "longest ms"], latencies)
    harness.print_table("Publishing", ["seconds", "peak MB"], [[measurement.seconds, measurement.peak_mb]])
    sizes = [[log_bytes / days / 1e6, release_bytes / 1e6, fit_bytes / 1e6]]
    harness.print_table("Disk, MB", ["a day of logs", "a release", "a day's fit"], sizes)


def open_project(environment: dict[str, str]) -> tuple[PipelineContext, RunSpec]:
    import ntl_tasks.pipeline.publish  # noqa: F401  (so that the import is not timed)

    file = read_project_file(Path(environment["NTL_CONFIG"])).model_copy(update={"home": Path(environment["NTL_HOME"])})
    project = PipelineContext(file, Database(environment["NTL_DATABASE_URL"]))
    return project, RunSpec.for_release(harness.LAST_DAY, file.settings.timezone)


def score_release(environment: dict[str, str]) -> None:
    from ntl_tasks.pipeline.score import score_shard

    score_shard(*open_project(environment))


def publish_and_prune(project: PipelineContext, spec: RunSpec) -> None:
    """Publish without discarding the scored lists. A second call prunes the first call's release."""
    from ntl_tasks.pipeline.publish import publish_lists
    from ntl_tasks.pipeline.score import load_scored_release
    from ntl_tasks.store.releases.lifecycle import delete_expired_releases

    publish_lists(project, spec, *load_scored_release(project, spec))
    delete_expired_releases(project.database)


def publish_in_child(environment: dict[str, str]) -> None:
    harness.measure_call(publish_and_prune, environment, setup=open_project)


def execute_sql(url: str, statement: str) -> Any:
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(statement)
        return cursor.fetchone() if cursor.description else None


class Pgbench:
    def __init__(self, url: str, directory: Path, user_count: int) -> None:
        self.url, self.directory, self.user_count = url, directory, user_count

    def compare_rates(self, mode: str, clients: int) -> list[object]:
        rounds = [
            [self._measure_rate(query, mode, clients) for query in (BASELINE_QUERY, RECOMMEND_QUERY)]
            for _ in range(ROUNDS)
        ]
        baseline_rate, recommend_rate = map(statistics.median, zip(*rounds, strict=True))
        return [mode, clients, baseline_rate, recommend_rate, recommend_rate / baseline_rate]

    def measure_latency(self, function: Any, *arguments: object) -> list[float]:
        command = self._build_command(RECOMMEND_QUERY, "--time=3600", "--log", f"--log-prefix={self.directory}/latency")
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as pgbench:
            start = time.perf_counter()
            try:
                function(*arguments)
                assert pgbench.poll() is None, "a call of ntl.recommend failed"
            finally:
                pgbench.terminate()
        seconds = time.perf_counter() - start
        lines = (self.directory / f"latency.{pgbench.pid}").read_text().splitlines()[:-1]  # the last may be cut short
        latencies = [int(line.split()[2]) / 1000 for line in lines]
        return [seconds, statistics.median(latencies), statistics.quantiles(latencies, n=100)[98], max(latencies)]

    def _measure_rate(self, query: str, mode: str, clients: int) -> float:
        command = self._build_command(
            query, f"--time={SECONDS}", f"--protocol={mode}", f"--client={clients}", "--jobs=2"
        )
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return float(re.findall(r"tps = ([\d.]+)", output)[0])

    def _build_command(self, query: str, *options: str) -> list[str]:
        script = self.directory / "script.sql"
        script.write_text(f"\\set user random(1, {self.user_count})\n{query};\n")
        return [str(find_postgres_binaries() / "pgbench"), "--no-vacuum", f"--file={script}", *options, self.url]


if __name__ == "__main__":
    main(*sys.argv[1:])
