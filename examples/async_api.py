"""The async API on the embedded world: give one driver an instruction, and read what it says.

python examples/async_api.py --llm local
"""

import argparse
import asyncio

from surreal_async import load_config, open_session


async def main(llm, seconds):
    config = load_config(vehicles=10, llm=llm, rounds=1, duration_s=seconds, clock="lockstep")
    async with open_session(config) as session:
        await session.step()  # the cars are there from the first step on
        car = session.cars[0]
        session.instruct(car, "You are late for a flight. Speed up whenever the road is clear.")

        def show(decision):
            if decision["driver_id"] == car and decision["source"]:
                print(f"{decision['t_s']:5.1f} s  {decision['action']:<16}{decision['explanation']!r}")

        session.decision_hooks.append(show)
        await session.run()
    summary = session.summary()
    print(f"{summary['llm']['label']}: vehicle-time by source {summary['sources']}, recorded in {session.folder}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--llm", default="local")
parser.add_argument("--seconds", type=float, default=30)
arguments = parser.parse_args()
asyncio.run(main(arguments.llm, arguments.seconds))
