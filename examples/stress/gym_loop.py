"""One episode of the shipped suite through Gymnasium. It needs the extra `gym`.

python examples/stress/gym_loop.py [PROVIDER [SECONDS]]
"""

import sys

from surreal_async import StressEnv, baseline_policy

provider, seconds = sys.argv[1:] + ["local", "60"][len(sys.argv) - 1 :]

with StressEnv(llm=provider, duration_s=float(seconds)) as env:
    observation, info = env.reset(seed=1)
    over = False
    while not over:
        observation, reward, terminated, truncated, info = env.step(baseline_policy(observation))
        over = terminated or truncated

print(f"The ego drove {info['results']['ego_km']:.2f} km.")
for incident in info["results"]["incidents"]:
    print(f"{incident['t_s']:.1f} s: {incident['kind']}; {incident['at_fault']} {incident['why']}")
