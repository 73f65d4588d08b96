"""The rows that an audit runs on: all of them, or a sample that keeps their dependence."""

from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Timeline
from inferreg.data.design.grouping import renumbered
from inferreg.errors import InferregError

_SAMPLE = 5_000  # rows, or four for each column if that is more
_PER_CLUSTER = 10  # rows, below which whole clusters are drawn instead


def audited_size(design: Design) -> int:
    return min(design.n_obs, max(_SAMPLE, 4 * design.width))


def _first(size: int, block: Block) -> Block:
    return block.take(slice(max(size - block.start, 0)))


def _in_clusters(chosen: Array, block: Block) -> Block:
    return block.take(np.flatnonzero(chosen[block.groups[:, 0]]))


def _before(time: Timeline, end: int, block: Block) -> Block:
    return block.take(np.flatnonzero(block.groups[:, time.grouping.position] <= end))


def _in_time_order(design: Design) -> Design:
    """The earliest rows, sorted: the audit's noise runs from each row to the next."""
    if not (time := design.time):
        return design
    if time.repeats:
        raise InferregError("The audit simulates one series, and here several rows share a time.")
    end = int(np.searchsorted(np.cumsum(time.counts), audited_size(design)))
    block = Block.join(list(design.map(partial(_before, time, end))))
    return replace(design.with_rows(block.take(np.argsort(time.of(block)))), time=None)


def audited_rows(design: Design, is_series: bool, seed: int) -> Design:
    if design.absorbed or design.random:
        raise InferregError(
            "The audit does not simulate group effects, so it cannot judge a model that has them."
        )
    design = _in_time_order(design) if is_series else replace(design, time=None)
    size, block = audited_size(design), None
    if size < design.n_obs and design.clusters:
        if (clusters := design.clusters[0].size) * _PER_CLUSTER > size:
            ranks = np.random.default_rng(seed).permutation(clusters)
            chosen = ranks < max(clusters * size / design.n_obs, 20)
            block = Block.join(list(design.map(partial(_in_clusters, chosen))))
    elif size < design.n_obs and is_series:
        block = Block.join(list(design.map(partial(_first, size))))
    if block is None or len(block) > 4 * size:
        block = design.sample(size, seed)[0]
    return replace(renumbered(design, block), folds=None)
