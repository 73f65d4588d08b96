import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever of our modules a worker has imported by then, so
# the examples would differ from run to run despite the seed. It has no setting for that.
providers._get_local_constants = lambda: providers._local_constants

CASES = Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def reference():
    """The folder of outside data and values, which is not part of this repository."""
    folder = os.environ.get("INFERREG_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("INFERREG_REFERENCE_DATA does not name the folder of NIST and R values")
    return Path(folder)


@pytest.fixture(scope="session")
def cases():
    """Inputs on which other tools go wrong, by name, each with its `path` and right values."""
    listed = json.loads((CASES / "cases.json").read_text(encoding="utf-8"))
    return {case["name"]: case | {"path": CASES / case["file"]} for case in listed}
