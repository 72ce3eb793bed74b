import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# No test may reach a hosted model, whatever the developer's shell holds.
for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_"))]:
    del os.environ[name]


@pytest.fixture(scope="session")
def maps() -> Path:
    """The folder that holds `carla/` and `other/`."""
    if not os.environ.get("SURREAL_MAPS"):
        pytest.skip("set SURREAL_MAPS to a folder of OpenDRIVE maps")
    return Path(os.environ["SURREAL_MAPS"])
