"""interface.txt lists the public interface. Taking a line out of it needs a row in CHANGELOG.md."""

import inspect
from pathlib import Path

import surface

LISTED = set((Path(__file__).parent / "interface.txt").read_text(encoding="utf-8").splitlines())


def test_the_interface_is_the_listed_one():
    offered = surface.lines()
    assert (sorted(LISTED - offered), sorted(offered - LISTED)) == ([], [])


def test_every_public_member_is_documented():
    for name, example in surface.examples().items():
        for member in surface.public_members(example):
            cls = type(example)
            listed = f"\n{member} : " in inspect.getdoc(cls)
            assert listed or getattr(cls, member).__doc__, f"{name}.{member}"
