import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.world.serving import ROOT

LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_unmodified_traffic_manager_drives_fifty_cars():
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"], check=False).returncode:
        pytest.skip("Traffic Manager listens on every interface, so it needs a network namespace")
    command = [*LOOPBACK_ONLY, sys.executable, "-m", "tests.world.server.traffic_manager_run"]
    for _ in range(5):  # on a busy machine Traffic Manager can miss its own wake-up, and wait in tick() for ever
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=False, timeout=300)
        if done.returncode != os.EX_TEMPFAIL:
            break
    done.check_returncode()
    result = json.loads(done.stdout)
    assert len(result["driven_m"]) == 50 and result["driven_m"][0] > 5 and result["driven_m"][25] > 150
    assert result["off_road"] == 0 and result["waited"] >= 5
