"""How a sweep scales with workers: `python -m benchmarks.sweep [--json FILE]`. It needs two idle cores."""

import csv
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ROOT, SURREAL, Result, main


def sweep(config: str, out: Path, *flags: str) -> list[dict[str, str]]:
    """Run `surreal sweep` on this TOML text, and give the rows of results.csv."""
    file = out.with_suffix(".toml")
    file.write_text(config, encoding="utf-8")
    subprocess.run([*SURREAL, "sweep", str(file), "--out", str(out), *flags], cwd=ROOT, check=True)
    return list(csv.DictReader((out / "results.csv").read_text("utf-8-sig").splitlines()))


def workers() -> Iterator[Result]:
    """configs/grid.toml, which has 12 runs and no model, from the command's start to its end."""
    config, wall_s = (ROOT / "configs" / "grid.toml").read_text("utf-8"), {}
    with tempfile.TemporaryDirectory() as scratch:
        sweep(config, Path(scratch, "compiling"), "--set", "duration_s=20", "--set", "sweep.seeds=[1]")
        for count in (1, 2):
            started_s = time.perf_counter()
            sweep(config, Path(scratch, f"workers-{count}"), "--workers", str(count))
            wall_s[count] = time.perf_counter() - started_s
            yield Result(f"--workers {count}: wall time, s", wall_s[count])
    yield Result("times as fast with two workers", wall_s[1] / wall_s[2], at_least=1.7)


if __name__ == "__main__":
    main(workers)
