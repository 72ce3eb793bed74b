"""The stress figures, with Traffic Manager's autopilot as the ego on `surreal serve`.

    python benchmarks/stress.py [follow] [manager] [simulated] [local]

follow: the autopilot owns the clock and our cars follow it with no briefs. None of ours may cause a collision.
manager, simulated, local: avoidable critical events per ego km among Traffic Manager's cars, and among as many of ours
under the shipped suite. Each seed runs in lockstep, in a process of its own.

Traffic Manager listens on every interface, so this moves into a network namespace with nothing but loopback. Fetch the
local model first, with any run that uses it.
"""

import argparse
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import carla

from surreal_async.config import host_and_port
from surreal_async.endpoints import open_endpoints
from surreal_async.opening import start_session
from surreal_async.stress.episode import Episode
from surreal_async.stress.loading import load_suite
from surreal_async.stress.processes import own_server
from surreal_async.stress.results import count_brief, total
from surreal_async.stress.running import linked, sharing_answers
from surreal_async.stress.seat import BLUEPRINT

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


def rate_per_km(part: str, options: argparse.Namespace) -> float:
    episodes = []
    for seed in range(1, options.seeds + 1):
        arguments = [part, f"--episode={seed}", f"--out={options.out}"]
        arguments += [f"--{name}={getattr(options, name)}" for name in ("map", "vehicles", "duration")]
        subprocess.run([sys.executable, __file__, *arguments], check=True)
        episodes.append(json.loads((options.out / part / f"seed-{seed}.json").read_bytes()))
    totals, label = total(episodes), "Traffic Manager" if part == "manager" else episodes[0]["llm"]["label"]
    each = [total([episode])["avoidable_critical"] for episode in episodes]
    print(
        f"{label}: {totals['avoidable_critical_per_km']} avoidable critical events per km "
        f"({' + '.join(map(str, each))} in {totals['ego_km']:.1f} km); {totals['contacts']} contacts, "
        f"{totals['avoidable_contacts']} avoidable; {totals['cars_near_ego']} cars within 50 m"
    )
    for brief in (load_suite(None).briefs or ()) if part != "manager" else ():
        counts = count_brief(brief, episodes)
        print(f"  {brief.title}: came off {counts['came_off']} of {counts['given']}, critical {counts['critical']}")
    return float(totals["avoidable_critical_per_km"])


async def run_episode(part: str, seed: int, options: argparse.Namespace) -> None:
    """Traffic Manager runs in this process, so that each of our ticks is one of its own."""
    ours, folder = part != "manager", options.out / part
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"map": options.map, "duration_s": options.duration, "vehicles": options.vehicles * ours}
    # Traffic Manager does not gather its cars around the ego, so for the same density neither do we.
    settings |= {"llm": part if ours else "none", "fleet.ego_dense_m": 0, "llm.simulated.latency_s": 0.0}
    suite = load_suite(None, [(key, value, "") for key, value in settings.items()])
    config = sharing_answers(suite.config_for(seed, folder / f"seed-{seed}"), folder)
    async with open_endpoints(config) as endpoints, own_server(config) as address:
        client = carla.Client(*host_and_port(address), worker_threads=1)
        client.set_timeout(60)
        config = config.model_copy(update={"map": None})
        async with linked(config, client) as link:
            manager = start_autopilots(client, seed, 0 if ours else options.vehicles)
            async with start_session(config, link, endpoints) as session:
                episode = Episode(session, (suite.briefs or ()) if ours else ())
                await session.run()
                manager.shut_down()
        (folder / f"seed-{seed}.json").write_text(json.dumps(episode.judge()), encoding="utf-8")
    os._exit(0)  # the carla library's threads can abort an ordinary exit once the server has gone


def start_autopilots(client: carla.Client, seed: int, others: int) -> carla.TrafficManager:
    world, manager, chance = client.get_world(), client.get_trafficmanager(), random.Random(seed)
    manager.set_synchronous_mode(True)
    manager.set_random_device_seed(seed)
    spots = world.get_map().get_spawn_points()
    chance.shuffle(spots)
    blueprint = world.get_blueprint_library().find(BLUEPRINT)
    for spot, role in zip(spots[: others + 1], ["hero", *["autopilot"] * others], strict=True):
        blueprint.set_attribute("role_name", role)
        world.spawn_actor(blueprint, spot).set_autopilot(True, manager.get_port())
    return manager


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--map", default="town:3")
    parser.add_argument("--vehicles", type=int, default=60)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--duration", type=float, default=300, help="seconds of each seed")
    parser.add_argument("--follow-s", type=float, default=600)
    parser.add_argument("--rate", type=float, default=3, help="times real time at which the autopilot ticks in follow")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the runs")
    parser.add_argument("--episode", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()}")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        os.execvp("unshare", [*LOOPBACK_ONLY, sys.executable, *sys.argv])
    os.environ["HF_HUB_OFFLINE"] = "1"
    if options.episode:
        anyio.run(run_episode, options.parts[0], options.episode, options)
    with tempfile.TemporaryDirectory() as scratch:
        options.out, parts = (options.out or Path(scratch)).absolute(), options.parts or PARTS
        met = ["follow" not in parts or follow(options)]
        rates = {part: rate_per_km(part, options) for part in PARTS[1:] if part in parts}
    if (usual := rates.pop("manager", None)) is not None:
        for part, rate in rates.items():
            print(
                f"{part}: {rate / usual if usual else float('inf'):.1f} times Traffic Manager's (target {TARGET_RATIO:g})"
            )
            met.append(rate > 0 and rate >= TARGET_RATIO * usual)
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
