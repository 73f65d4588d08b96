"""interface.txt lists all that programs rely on. A line may be added, and never changed."""

import inspect
from pathlib import Path

import pytest
import surface

LISTED = set((Path(__file__).parent / "interface.txt").read_text(encoding="utf-8").splitlines())


@pytest.fixture(scope="module")
def offered():
    return {*surface.names(), *surface.flags(), *surface.blocks(), *surface.notes()}


def test_nothing_that_was_released_is_gone(offered):
    """A parameter may gain a default, and a flag may become one that can be repeated."""
    narrower = {line.partition(" = ")[0].removesuffix(", repeated") for line in offered}
    assert sorted(LISTED - offered - narrower) == []


def test_nothing_becomes_public_by_accident(offered):
    assert sorted(offered - LISTED) == []


def test_every_public_member_is_documented():
    for name, cls in surface.public_classes().items():
        for member in surface.public_members(cls):
            listed = f"\n{member} : " in inspect.getdoc(cls)
            assert listed or getattr(cls, member).__doc__, f"{name}.{member}"
