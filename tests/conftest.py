import importlib
import json
import os
import pkgutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

import inferreg

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")

CASES = Path(__file__).parent / "cases"


def pytest_collection_finish(session):
    """Hypothesis also draws constants from whichever of our modules are imported by then.

    It has no setting for that. With all of them imported, a test gets the same examples
    whichever tests ran before it.
    """
    if any(is_hypothesis_test(getattr(item, "function", None)) for item in session.items):
        for module in pkgutil.walk_packages(inferreg.__path__, "inferreg."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)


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
