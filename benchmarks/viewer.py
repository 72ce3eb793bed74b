"""What watching costs: `python -m benchmarks.viewer [ROW ...] [--json FILE]`. It needs Chromium on the PATH."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import SURREAL, Result, main
from surreal_async.record.reader import Run
from tests.surreal_async.views.browsing import chromium, open_viewer

WINDOW = {"width": 1400, "height": 900}
INSTANT = ("--clock", "lockstep", "--set", "llm.simulated.latency_s=0", "--rounds", "1")
FIVE_HUNDRED = ("--map", "town:8", "--vehicles", "500")

# Reading a pixel back makes the browser finish the drawing, which it would otherwise put off.
TIME_FRAMES = """async () => {
  const times = [], ctx = document.getElementById("map").getContext("2d");
  for (let i = 0; i < 300; i++) {
    await new Promise(requestAnimationFrame);
    viewer.feed.seek(10 + i / 30);
    const start = performance.now();
    viewer.draw(start);
    ctx.getImageData(0, 0, 1, 1);
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b);
}"""


@contextmanager
def running(*arguments: str) -> Iterator[tuple[subprocess.Popen[str], Path]]:
    with tempfile.TemporaryDirectory() as folder:
        quick = ("--set", "measure_humanness=false", "--set", "coach.enabled=false")
        command = [*SURREAL, "run", "--llm", "simulated", "--out", folder, *quick, *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process, Path(folder)
            finally:
                process.terminate()


def finish(process: subprocess.Popen[str]) -> None:
    output = process.communicate()[0]
    if process.returncode:
        raise SystemExit(output)


def frame() -> Iterator[Result]:
    """Drawing 500 cars in headless Chromium, with no GPU"""
    with running(*FIVE_HUNDRED, *INSTANT, "--duration", "20") as (process, folder), chromium() as browser:
        finish(process)
        page = browser.new_page(viewport=WINDOW)
        open_viewer(page, f"{(folder / 'report.html').as_uri()}#t=10&car=1")
        for view, buttons in (("following a car", []), ("whole map", ["#fit"]), ("district", ["#zoom-in"] * 4)):
            for button in buttons:
                page.click(button)
            times_ms = page.evaluate(TIME_FRAMES)
            yield Result(f"{view}: median frame, ms", times_ms[len(times_ms) // 2])
            yield Result(f"{view}: p99 frame, ms", times_ms[int(len(times_ms) * 0.99)], at_most=16)


def lateness() -> Iterator[Result]:
    """500 cars in real time on the simulated endpoint, in the second of two rounds; the browser shares the machine"""
    late_ms = {}
    for label, flags in (("without --live", ()), ("with a page open", ("--live",))):
        with chromium() as browser, running(*FIVE_HUNDRED, "--duration", "45", "--rounds", "2", *flags) as started:
            process, folder = started
            if flags:
                url = next(found[0] for line in process.stdout or () if (found := re.search(r"http://\S+", line)))
                open_viewer(browser.new_page(viewport=WINDOW), url)
            finish(process)
            late_ms[label] = Run(folder).summary["rounds"][1]["ticks"]["late_p99_ms"]
        yield Result(f"{label}: p99 tick lateness, ms", late_ms[label])
    yield Result("added by the page, ms", late_ms["with a page open"] - late_ms["without --live"], at_most=1)


def report() -> Iterator[Result]:
    """`surreal report` for 200 cars and 10 minutes on the simulated endpoint"""
    for reuse in ("always", "never"):
        flags = ("--vehicles", "200", "--duration", "600", "--set", f"decisions.reuse={reuse}")
        with running(*INSTANT, *flags) as (process, folder):
            finish(process)
            started_s = time.perf_counter()
            subprocess.run([*SURREAL, "report", folder], check=True, stdout=subprocess.DEVNULL)
            yield Result(f"reuse {reuse}: build time, s", time.perf_counter() - started_s, at_most=10)
            yield Result(f"reuse {reuse}: size, MB", (folder / "report.html").stat().st_size / 1e6, at_most=25)


if __name__ == "__main__":
    main(frame, lateness, report)
