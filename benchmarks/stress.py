"""The stress figures, with Traffic Manager's autopilot as the ego on `surreal serve`.

    python benchmarks/stress.py [follow] [manager] [simulated] [local]

follow: the autopilot owns the clock and our cars follow it with no briefs. None of ours may cause a collision.
manager, simulated, local: avoidable critical events per ego km among Traffic Manager's cars, and among as many of ours
under the shipped suite. Each seed runs in lockstep.

Traffic Manager listens on every interface, so this moves into a network namespace with nothing but loopback. Fetch the
local model first, with any run that uses it.

On an overloaded machine Traffic Manager can miss its own wake-up and wait for ever. Rerun with the same --out to go on.
"""

import argparse
import json
import math
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import carla

from surreal_async.config import Config, host_and_port
from surreal_async.endpoints import open_endpoints
from surreal_async.opening import start_session
from surreal_async.stress.episode import Episode
from surreal_async.stress.loading import load_suite
from surreal_async.stress.processes import own_server
from surreal_async.stress.results import Results, count_brief, total
from surreal_async.stress.running import linked, sharing_answers
from surreal_async.stress.seat import BLUEPRINT
from world.embedded.world import NO_CONTROLS

PARTS = ("follow", "manager", "simulated", "local")
LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
STACK = Path(__file__).resolve().parents[1] / "examples" / "stress" / "autopilot_stack.py"
TARGET_RATIO = 3.0


def follow(options: argparse.Namespace) -> bool:
    command = ["{python}", str(STACK), "--port", "{port}", "--seed", "{seed}", "--rate", str(options.rate)]
    settings = [f"stack.command={json.dumps(command)}", "briefs=[]", "seed=1", f"duration_s={options.follow_s}"]
    settings += [f"vehicles={options.vehicles}", "fleet.ego_dense_m=0", "llm.simulated.latency_s=0.15"]
    out = options.out / "follow"
    flags = ["--follow", "--llm", "simulated", "--map", options.map, "--out", str(out)]
    arguments = [*flags, *(word for setting in settings for word in ("--set", setting))]
    subprocess.run(
        [sys.executable, "-m", "surreal_async", "stress", *arguments], stdout=subprocess.DEVNULL, check=False
    )
    results = json.loads((out / "stress.json").read_bytes())
    totals, (episode,) = results["totals"], results["episodes"]
    print(
        f"follow, {results['llm']['label']}: {episode['sim_s']:.0f} s, ego {totals['ego_km']:.2f} km, "
        f"{episode['frames_missed']} frames missed, {totals['contacts'] + totals['contacts_of_others']} collisions, "
        f"{totals['contacts_caused_by_our_drivers']} caused by ours"
    )
    return episode["sim_s"] >= options.follow_s - 1 and not totals["contacts_caused_by_our_drivers"]


async def compare(parts: list[str], options: argparse.Namespace) -> bool:
    """Traffic Manager runs in this process, so that each of our ticks is one of its own."""
    async with own_server(Config(map=options.map)) as address:
        client = carla.Client(*host_and_port(address), worker_threads=1)
        client.set_timeout(60)
        manager = client.get_trafficmanager()
        manager.set_synchronous_mode(True)
        rates = {part: tell_rate(part, await run_seeds(part, client, manager, options)) for part in parts}
        manager.shut_down()
    usual, met = rates.pop("manager", None), True
    for part, rate in rates.items() if usual is not None else ():
        print(f"{part}: {rate / usual if usual else math.inf:.1f} times Traffic Manager's (target {TARGET_RATIO:g})")
        met &= rate > 0 and rate >= TARGET_RATIO * usual
    return met


async def run_seeds(
    part: str, client: carla.Client, manager: carla.TrafficManager, options: argparse.Namespace
) -> list[Results]:
    ours, folder = part != "manager", options.out / part
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"duration_s": options.duration, "vehicles": options.vehicles * ours}
    # Traffic Manager does not gather its cars around the ego, so for the same density neither do we.
    settings |= {"llm": part if ours else "none", "fleet.ego_dense_m": 0, "llm.simulated.latency_s": 0.0}
    settings |= {"llm.threads": options.threads, "decisions.timeout_s": 600}  # so that a slow machine changes nothing
    suite = load_suite(None, [(key, value, "") for key, value in settings.items()])
    files = {seed: folder / f"seed-{seed}.json" for seed in range(1, options.seeds + 1)}
    async with open_endpoints(suite) as endpoints:
        for seed in [seed for seed, file in files.items() if not file.exists()]:
            shutil.rmtree(folder / f"seed-{seed}", ignore_errors=True)  # of an attempt that was cut short
            config = sharing_answers(suite.config_for(seed, folder / f"seed-{seed}"), folder)
            async with linked(config, client) as link:
                cars = start_autopilots(client, manager, seed, 0 if ours else options.vehicles)
                await link.send(NO_CONTROLS)  # so that our cars keep clear of the ego
                async with start_session(config, link, endpoints) as session:
                    episode = Episode(session, (suite.briefs or ()) if ours else ())
                    await session.run()
            client.apply_batch_sync([carla.command.DestroyActor(car) for car in cars])
            files[seed].write_text(json.dumps(episode.judge()), encoding="utf-8")
    return [json.loads(file.read_bytes()) for file in files.values()]


def start_autopilots(client: carla.Client, manager: carla.TrafficManager, seed: int, others: int) -> list[carla.Actor]:
    world, cars = client.get_world(), []
    manager.set_random_device_seed(seed)
    spots = world.get_map().get_spawn_points()
    random.Random(seed).shuffle(spots)
    blueprint = world.get_blueprint_library().find(BLUEPRINT)
    for spot, role in zip(spots[: others + 1], ["hero", *["autopilot"] * others], strict=True):
        blueprint.set_attribute("role_name", role)
        cars.append(world.spawn_actor(blueprint, spot))
        cars[-1].set_autopilot(True, manager.get_port())
    return cars


def tell_rate(part: str, episodes: list[Results]) -> float:
    totals, label = total(episodes), "Traffic Manager" if part == "manager" else episodes[0]["llm"]["label"]
    each = [total([episode])["avoidable_critical"] for episode in episodes]
    print(
        f"{label}: {totals['avoidable_critical_per_km']} avoidable critical events per km "
        f"({' + '.join(map(str, each))} in {totals['ego_km']:.1f} km); {totals['contacts']} contacts, "
        f"{totals['avoidable_contacts']} avoidable; {totals['cars_near_ego']} cars within 50 m"
    )
    if part != "manager":
        for counts in (count_brief(brief, episodes) for brief in load_suite(None).briefs or ()):
            print("  {name}: came off {came_off} of {given}, critical events {critical}".format(**counts))
        by_cars = sum(
            one["involves_ego"] and one["avoidable"] and one["kind"] != "walker"
            for episode in episodes
            for one in episode["incidents"]
        )
        print(f"  without walkers, who have no model: {by_cars / totals['ego_km']:.2f} per km")
    return float(totals["avoidable_critical_per_km"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--map", default="town:3")
    parser.add_argument("--vehicles", type=int, default=60)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--duration", type=float, default=180, help="seconds of each seed")
    parser.add_argument("--threads", type=int, default=1, help="of the local model")
    parser.add_argument("--follow-s", type=float, default=600)
    parser.add_argument("--rate", type=float, default=3, help="times real time at which the autopilot ticks in follow")
    parser.add_argument("--out", type=Path, help="a folder in which to keep the runs; seeds that it has are not rerun")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()}")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        os.execvp("unshare", [*LOOPBACK_ONLY, sys.executable, "-u", *sys.argv])
    os.environ["HF_HUB_OFFLINE"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        options.out, parts = (options.out or Path(scratch)).absolute(), options.parts or PARTS
        met = "follow" not in parts or follow(options)
        if compared := [part for part in PARTS[1:] if part in parts]:
            met &= anyio.run(compare, compared, options)
    sys.stdout.flush()
    os._exit(0 if met else 1)  # the carla library's threads can abort an ordinary exit once the server has gone


if __name__ == "__main__":
    main()
