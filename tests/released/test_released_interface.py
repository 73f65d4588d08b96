"""interface.txt lists all that programs rely on. A line may be added, and never changed."""

from pathlib import Path

import pytest
import surface

LISTED = set((Path(__file__).parent / "interface.txt").read_text(encoding="utf-8").splitlines())
LISTED = {line for line in LISTED if not line.startswith("note ")}


@pytest.fixture(scope="module")
def offered():
    return {*surface.names(), *surface.flags(), *surface.blocks()}


def test_nothing_that_was_released_is_gone(offered):
    assert sorted(LISTED - offered) == []


def test_nothing_becomes_public_by_accident(offered):
    assert sorted(offered - LISTED) == []
