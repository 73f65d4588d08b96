"""The rows that an audit runs on: all of them, or a sample that keeps their dependence."""

from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design

_SAMPLE = 5_000  # rows, or four for each column if that is more
_PER_CLUSTER = 10  # rows, below which whole clusters are drawn instead


def audited_size(design: Design) -> int:
    return min(design.n_obs, max(_SAMPLE, 4 * design.width))


def _first(size: int, block: Block) -> Block:
    return block.take(slice(max(size - block.start, 0)))


def _in_clusters(chosen: Array, block: Block) -> Block:
    return block.take(np.flatnonzero(chosen[block.groups[:, 0]]))


def audited_rows(design: Design, is_series: bool, seed: int) -> Design:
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
    # A sample can miss clusters, so they are numbered again.
    groups, ways = block.groups.copy(), []
    for way in design.clusters:
        labels, groups[:, way.position] = np.unique(groups[:, way.position], return_inverse=True)
        ways.append(replace(way, size=len(labels)))
    return replace(
        design.with_rows(replace(block, groups=groups)), clusters=tuple(ways), folds=None
    )
