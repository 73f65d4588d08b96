"""How many of the absorbed effects are free, which is fewer where groups are not connected."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.connections import Connections, connections
from inferreg.parallel import in_order
from inferreg.solvers.effects import EffectSystem

_MOST_PROBES = 1024


def _null_vectors(system: EffectSystem, count: int) -> Array:
    nothing = np.zeros((system.starts[-1], 0))
    return system.solve_and_probe(nothing, count)[1] if count else nothing


@dataclass(frozen=True, eq=False)
class Structure:
    levels: Array
    system: EffectSystem
    probe: Array  # a random null vector, as a column

    @classmethod
    def solving(cls, levels: Array, system: EffectSystem, sums: Array) -> tuple["Structure", Array]:
        """With the effects of these sums, in which each connected set has a reference level."""
        effects, probe = system.solve_and_probe(sums, 1)
        structure = cls(levels, system, probe)
        return structure, structure.with_references(effects)

    @classmethod
    def of_some(cls, whole: "Structure", chosen: list[int]) -> "Structure":
        system = whole.system
        if len(chosen) == len(system.sizes):
            return whole
        sizes = [system.sizes[f] for f in chosen]
        levels = whole.levels[:, chosen] - system.starts[chosen] + np.cumsum([0, *sizes])[:-1]
        system = EffectSystem(levels, sizes, np.ones(len(levels)))
        return cls(levels, system, _null_vectors(system, int(len(sizes) > 2)))

    @cached_property
    def _pairs(self) -> dict[tuple[int, int], Connections]:
        sizes, starts, pairs = self.system.sizes, self.system.starts, {}

        def connected(pair: tuple[int, int]) -> Connections:
            first, second = (self.levels[:, f] - starts[f] for f in pair)
            return connections(first, second, (sizes[pair[0]], sizes[pair[1]]))

        listed = list(combinations(range(len(sizes)), 2))
        for (a, b), found in zip(listed, in_order(connected, listed), strict=True):
            pairs[a, b] = found
            pairs[b, a] = Connections(found.size, found.second, found.first, found.joining)
        return pairs

    def with_references(self, effects: Array, base: int = 0) -> Array:
        """The same fit, with the level of each connected set moved into the grouping `base`.

        In every other grouping, the first level of each such set then has an effect of zero.
        """
        effects = effects.copy()
        parts = np.split(effects, self.system.starts[1:-1])
        for other in (f for f in range(len(parts)) if f != base):
            sets = self._pairs[base, other]
            reference = parts[other][np.unique(sets.second, return_index=True)[1]]
            parts[other] -= reference[sets.second]
            parts[base] += reference[sets.first]
        return effects

    @cached_property
    def rank(self) -> tuple[int, bool]:
        """The dummies' rank, and whether it is exact; if not, it is an upper bound.

        Connected sets give all the relations between two groupings. With more there can be others,
        as with age, period and cohort, and random null vectors count those.
        """
        sizes, kept = self.system.sizes, list(range(len(self.system.sizes)))
        for a in sorted(kept, key=sizes.__getitem__):
            if any(b != a and self._pairs[a, b].size == sizes[a] for b in kept):
                kept.remove(a)  # each of its levels is a union of another grouping's
        if len(kept) < len(sizes):
            return Structure.of_some(self, kept).rank
        base = self.system.largest
        rank = sum(sizes) - sum(self._pairs[base, f].size for f in kept if f != base)
        probes = self.probe
        while len(sizes) > 2:
            unexplained = self.with_references(probes, base)[self.system.others]
            more = int(np.sum(np.linalg.svd(unexplained, compute_uv=False) > 1e-4))
            if more < probes.shape[1] or more >= _MOST_PROBES:
                return rank - more, more < probes.shape[1]
            probes = _null_vectors(self.system, 4 * more)
        return rank, True
