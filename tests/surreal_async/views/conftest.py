import subprocess
import sys

import pytest

from tests.surreal_async.views.browsing import CHROMIUM, chromium


# Playwright keeps an event loop running, so it must end before another module's async tests begin.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test on a console error, a dialog, or a request that leaves the page's own address."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 1000}), []
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="session")
def record(tmp_path_factory):
    """Make a small lockstep run with the real command, and return its folder."""

    def run(*arguments, llm="simulated", **settings):
        folder = tmp_path_factory.mktemp("views") / "run"
        settings = {"measure_humanness": "false", "llm.simulated.latency_s": 0, "map": "town:2", **settings}
        flags = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
        command = [sys.executable, "-m", "surreal_async", "run", "--llm", llm, "--clock", "lockstep", "--out", folder]
        done = subprocess.run(list(map(str, [*command, *flags, *arguments])), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return folder

    return run


@pytest.fixture(scope="session")
def reckless_run(record):
    """Two rounds in which every answer is speed_up, so that the guard has work to do."""
    settings = {"llm.simulated.settings.always": "speed_up", "measure_humanness": "true"}
    return record("--vehicles", 30, "--duration", 20, "--rounds", 2, **settings)
