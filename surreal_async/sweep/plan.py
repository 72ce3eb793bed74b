"""From a sweep's config to the list of its runs, each checked before any starts."""

import hashlib
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from fleet.agents.prompts import digest_of
from surreal_async.config import gather, vary
from surreal_async.errors import BadInput
from surreal_async.settings import keys_of
from surreal_async.stress.loading import completed
from surreal_async.sweep.options import SweepConfig

MAX_RUNS = 10_000
_LONGEST_NAME = 80
_REVIEW_S = 3600.0  # a review waits behind other workers' requests, which must not change what it finds
_TABLES = {key.rpartition(".")[0] for key in keys_of(SweepConfig)}
_FOR_THE_WHOLE_SWEEP = {
    "out": "use --out",
    "seed": "use sweep.seeds",
    "seeds": "use sweep.seeds",
    "sweep": "it describes the sweep",
    "carla": "use sweep.carla_servers",
    "llm.max_spend_usd": "it holds for the sweep as a whole",
    "llm.requests_per_s": "it holds for the sweep as a whole",
}
# These may change before a resume, without making the finished runs stale.
_NOT_THE_EXPERIMENT: dict[str, Any] = {
    "out": True,
    "carla": True,
    "seeds": True,
    "sweep": {"seeds", "grid", "arms", "workers", "ray", "carla_servers", "references", "reference_name"},
    "llm": {"max_spend_usd", "requests_per_s", "threads"},
}


class Setting(NamedTuple):
    """What the runs of one row have in common: all but the seed."""

    arm: str
    values: tuple[tuple[str, str], ...]  # each key of the grid, and its value as text

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.arm, *(f"{key}={value}" for key, value in self.values)))) or "all"


class Job(NamedTuple):
    name: str  # of its folder
    setting: Setting
    config: SweepConfig
    fingerprint: str


class Plan(NamedTuple):
    config: SweepConfig
    jobs: list[Job]  # seed by seed, so that a sweep cut short has some of every setting


def make_plan(file: Path, flags: Sequence[tuple[str, Any, str]] = (), assignments: Sequence[str] = ()) -> Plan:
    """Flags and `--set` change the file's base; arms and then the grid apply on top."""
    settings = gather(SweepConfig, file, flags, assignments)
    base = settings.validate()
    options, grid = base.sweep, _read_grid(base.sweep.grid, settings.origin_of("sweep.grid"))
    seeds, arms = options.seeds or base.seeds or (base.seed,), options.arms or {"": {}}
    if (options.seeds or base.seeds) and "seed" in settings.origins:
        raise BadInput(f"{settings.origins['seed']}: the sweep varies seed; change sweep.seeds")
    if (count := len(seeds) * len(arms) * math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise BadInput(f"{file}: that makes {count:,} runs; a sweep can have {MAX_RUNS:,}")
    if servers_of(base) and (options.workers or 0) > len(servers_of(base)):
        raise BadInput(f"{settings.origin_of('sweep.workers')}: more workers than sweep.carla_servers has servers")
    if unknown := sorted(options.references.keys() - arms.keys()):
        raise BadInput(f"{file}: sweep.references.{unknown[0]}: there is no such arm")

    configs: dict[Setting, SweepConfig] = {}
    for (arm, keys), values in itertools.product(arms.items(), itertools.product(*grid.values())):
        changes = [(key, value, f"{file}: arm {arm}") for key, value in _leaves(keys)]
        changes += [(key, value, f"{file}: sweep.grid") for key, value in zip(grid, values, strict=True)]
        changes = [part for change in changes for part in _spelt_out(*change)]
        _check_may_vary(changes)
        _check_no_flag_is_overruled(changes, settings.origins)
        config = vary(settings, changes, file.parent)
        configs[Setting(arm, tuple(zip(grid, map(_as_text, values), strict=True)))] = _checked(config, file)
    prints = {setting: _fingerprint(config) for setting, config in configs.items()}
    jobs = [
        Job(_folder_name(setting, seed), setting, config.model_copy(update={"seed": seed}), prints[setting])
        for seed, (setting, config) in itertools.product(seeds, configs.items())
    ]
    return Plan(base, jobs)


def servers_of(config: SweepConfig) -> tuple[str, ...]:
    return config.sweep.carla_servers or ((config.carla,) if config.carla else ())


def check_runs(plan: Plan) -> None:
    """Find a missing file or a map that is too small now, and compile each map once rather than in every worker."""
    from fleet.fleet import check_capacity
    from surreal_async.opening import check_named_files
    from world.roads.load import load_roads

    for config in {job.setting: job.config for job in plan.jobs}.values():
        check_named_files(config)
        if not config.carla:
            check_capacity(load_roads(config.map or "town"), config.vehicles)


def _read_grid(table: Mapping[str, Any], origin: str) -> dict[str, list[Any]]:
    grid = dict(_leaves(table, any_table=True))
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise BadInput(f"{origin}: sweep.grid.{key}: should be a list of values, such as [1, 2]")
        if len(set(map(_as_text, values))) < len(values):
            raise BadInput(f"{origin}: sweep.grid.{key}: lists the same value twice")
        if "headers" in key.split(".") or any(isinstance(value, dict) and "headers" in value for value in values):
            raise BadInput(f"{origin}: sweep.grid.{key}: a grid's values are printed, so put headers in an arm")
    return grid


def _leaves(table: Mapping[str, Any], prefix: str = "", any_table: bool = False) -> Iterator[tuple[str, Any]]:
    """Dotted keys, so that a section adds to the base's. A table that is a value, such as a mix, stays whole."""
    for name, value in table.items():
        key = prefix + name.strip().lower()
        if isinstance(value, Mapping) and (any_table or key in _TABLES):
            yield from _leaves(value, f"{key}.", any_table)
        else:
            yield key, value


def _spelt_out(key: str, value: Any, origin: str) -> list[tuple[str, Any, str]]:
    """`llm` may be text, as for --llm, so that a grid can list models of several providers."""
    if key != "llm" or not isinstance(value, str):
        return [(key, value, origin)]
    parts = zip(("llm.provider", "llm.model"), value.split(":", 1), strict=False)
    return [(name, part, origin) for name, part in parts]


def _check_may_vary(changes: Iterable[tuple[str, Any, str]]) -> None:
    for (key, _, origin), (fixed, why) in itertools.product(changes, _FOR_THE_WHOLE_SWEEP.items()):
        if f"{key}.".replace("-", "_").startswith(f"{fixed}.") or fixed.startswith(f"{key}."):
            raise BadInput(f"{origin}: {fixed} cannot vary: {why}")


def _check_no_flag_is_overruled(changes: Iterable[tuple[str, Any, str]], flagged: Mapping[str, str]) -> None:
    """Or a dry run with --llm simulated would pay for an arm's model. A control with no model may stay one."""
    for key, value, _ in changes:
        if key in flagged and (key, value) != ("llm.provider", "none"):
            raise BadInput(f"{flagged[key]}: the sweep varies {key}; change sweep.grid or sweep.arms")


def _checked(config: SweepConfig, file: Path) -> SweepConfig:
    if config.sweep.stress:
        config = completed(config, file.absolute().parent)
        if config.sweep.skip_rounds:
            raise BadInput(f"{file}: sweep.skip_rounds does not apply to a stress suite")
    elif stray := sorted(config.model_fields_set & {"stack", "briefs", "thresholds"}):
        raise BadInput(f"{file}: {stray[0]} belongs to a stress suite; set sweep.stress = true")
    elif config.follow or not config.rounds:
        raise BadInput(f"{file}: a sweep's runs must end by themselves, so no `follow` and no `rounds = 0`")
    if config.sweep.skip_rounds >= max(config.rounds, 1):
        raise BadInput(f"{file}: sweep.skip_rounds leaves none of the {config.rounds} rounds to measure")
    if config.decisions.store:
        raise BadInput(f"{file}: with decisions.store a run would depend on those before it; use sweep.share_answers")
    if config.clock == "lockstep" and "timeout_s" not in config.coach.model_fields_set:
        config = config.model_copy(update={"coach": config.coach.model_copy(update={"timeout_s": _REVIEW_S})})
    return config.model_copy(update={"out": None, "seeds": None, "carla": next(iter(servers_of(config)), None)})


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _folder_name(setting: Setting, seed: int) -> str:
    """The digest keeps apart settings that read alike here, also on a disk that ignores letter case."""
    words = re.sub(r"[^a-z0-9]+", "-", setting.label.lower())[:_LONGEST_NAME].strip("-")
    return "-".join(filter(None, (words, digest_of(setting.label)[:6], f"seed{seed}")))


def _fingerprint(config: SweepConfig) -> str:
    """Of the settings, and of the files that they name."""
    dump = config.model_dump(exclude=_NOT_THE_EXPERIMENT)
    del dump["stack"]["folder"]  # it may hold anything, the sweep's own folder too
    dump["seed"], dump["on_a_server"] = None, bool(config.carla)
    if config.map and Path(config.map).is_file():
        dump["map"] = Path(config.map)
    return hashlib.blake2b(orjson.dumps(dump, default=_content, option=orjson.OPT_SORT_KEYS), digest_size=8).hexdigest()


def _content(value: object) -> object:
    if not isinstance(value, Path):
        return str(value)  # a secret, masked
    files = sorted(value.iterdir()) if value.is_dir() else [value]
    return [hashlib.blake2b(file.read_bytes()).hexdigest() for file in files if file.is_file()]
