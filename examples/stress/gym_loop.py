"""One episode of the shipped suite through Gymnasium. It needs the extra `gym`.

python examples/stress/gym_loop.py [PROVIDER]
"""

import sys

from surreal_async import StressEnv, baseline_policy

with StressEnv(llm=sys.argv[1] if len(sys.argv) > 1 else "local", duration_s=60) as env:
    observation, info = env.reset(seed=1)
    over = False
    while not over:
        observation, reward, terminated, truncated, info = env.step(baseline_policy(observation))
        over = terminated or truncated

print(f"The ego drove {info['results']['ego_km']:.2f} km.")
for incident in info["results"]["incidents"]:
    print(f"{incident['t_s']:.1f} s: {incident['kind']}; {incident['at_fault']} {incident['why']}")
