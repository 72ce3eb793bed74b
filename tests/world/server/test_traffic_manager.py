import json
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
    result = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True, timeout=300).stdout)
    assert len(result["driven_m"]) == 50 and result["driven_m"][0] > 5 and result["driven_m"][25] > 150
    assert result["off_road"] == 0 and result["waited"] >= 5
