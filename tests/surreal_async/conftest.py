import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

SURREAL = [sys.executable, "-m", "surreal_async"]
PATIENCE_S = 300  # the first test to run may have to compile the kernels
SMALL = ["--map", "town:2", "--vehicles", "12", "--rounds", "1", "--set", "measure_humanness=false"]


class Running:
    """A command in the background, in a process group of its own."""

    def __init__(self, process):
        self.process, self.output = process, ""

    def wait_for(self, pattern):
        for line in self.process.stdout:
            self.output += line
            if found := re.search(pattern, line):
                return found
        pytest.fail(f"it ended without printing {pattern!r}:\n{self.output}")

    def end(self, *signals):
        """Its exit status, after the signals if any. They go to the whole group, as a terminal's do."""
        for number in signals:
            os.killpg(self.process.pid, number)
            time.sleep(0.01)
        self.output += self.process.stdout.read()
        return self.process.wait(PATIENCE_S)


@contextmanager
def background(arguments, folder, **options):
    command = [*SURREAL, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, start_new_session=True, **pipes, **options) as process:
        try:
            yield Running(process)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def surreal(tmp_path):
    """Run the real command in a scratch folder, and check its exit status."""

    def run(*arguments, status=0, before=(), **options):
        command = [*before, *SURREAL, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE_S, **options)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def start(tmp_path):
    """Start the real command in the background."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(background(arguments, tmp_path, **options))


@pytest.fixture
def small():
    """Flags for a run that starts quickly."""
    return list(SMALL)


@pytest.fixture
def server(start):
    """A `surreal serve` of this test's own, with its `port` and `address`."""
    running = start("serve", "--map", "town:2", "--port", 0)
    running.port = int(running.wait_for(r"127\.0\.0\.1:(\d+)")[1])
    running.address = f"127.0.0.1:{running.port}"
    return running


@pytest.fixture
def eventually():
    def wait(condition):
        deadline_s = time.monotonic() + 60
        while not (result := condition()):
            assert time.monotonic() < deadline_s, "it never happened"
            time.sleep(0.02)
        return result

    return wait


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).resolve().parents[2]
