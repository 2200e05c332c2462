"""Run a day and SIGKILL the process inside a step: python -m tests.support.crash_runner DAY [STEP CALL_COUNT]

The signal comes at the step's CALL_COUNT-th call of an ntl function. Without STEP, print each step's call count.
"""

import json
import os
import signal
import sys
from collections import Counter
from contextlib import contextmanager
from datetime import date

from ntl_tasks.cli.context import connect_project
from ntl_tasks.config import read_project_file
from ntl_tasks.pipeline import evaluate, publish, runner
from ntl_tasks.pipeline.step_recording import record_step


def main(day, fatal_step=None, fatal_call_count=0):
    call_counts = Counter()

    @contextmanager
    def profile_step(project, name):
        def count_call(frame, event, _):
            if event == "call" and frame.f_globals.get("__name__", "").startswith("ntl_tasks."):
                call_counts[name] += 1
                if name == fatal_step and call_counts[name] == int(fatal_call_count):
                    os.kill(os.getpid(), signal.SIGKILL)

        with record_step(project, name):
            enclosing_profiler = sys.getprofile()
            sys.setprofile(count_call)
            yield
            sys.setprofile(enclosing_profiler)

    runner.record_step = evaluate.record_step = publish.record_step = profile_step
    with connect_project(read_project_file(), os.environ["NTL_DATABASE_URL"], pooled=True) as project:
        runner.run_day(project, date.fromisoformat(day))
    print(json.dumps(call_counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
