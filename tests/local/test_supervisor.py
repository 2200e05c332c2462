import subprocess
import sys

import psutil


def test_closing_the_pipe_terminates_orphaned_processes():
    script = "(sleep 600 & echo $!); exec sleep 600"
    command = [sys.executable, "-m", "ntl_tasks.local.supervisor", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as supervisor:
        orphan = psutil.Process(int(supervisor.stdout.readline()))
        assert orphan.status() != psutil.STATUS_ZOMBIE
        supervisor.communicate(timeout=60)  # both hold the output open for as long as they live
    assert supervisor.returncode == 0
