"""How rows are divided for cross-validation."""

import numpy as np
import pytest
from support import codes

import inferreg as ir
from inferreg.data.design import folds as module
from inferreg.data.design.folds import make_folds
from inferreg.data.design.request import read_design
from inferreg.options.declared import Request


def divided(table, folds, seed=0, fold_labels=None, **roles):
    design = read_design(Request("y ~ x", table, **roles), fold_labels)
    made = make_folds(design, folds, seed)
    return made, made.fold_of(np.arange(design.n_obs), design.gather().groups)


def test_random_folds_are_balanced_and_follow_the_seed(table):
    pieces = divided(table, 7)[1]
    assert sorted(np.bincount(pieces)) == [8, 8, 8, 9, 9, 9, 9]
    assert np.array_equal(pieces, divided(table, 7)[1])
    assert not np.array_equal(pieces, divided(table, 7, seed=1)[1])


def test_folds_do_not_depend_on_how_rows_are_cut(table, monkeypatch):
    monkeypatch.setattr(module, "_PAGE", 4)
    folds, pieces = divided(table, 4)
    runs = np.split(np.arange(60), [1, 15, 16, 16, 50])
    assert np.array_equal(np.concatenate([folds.fold_of(rows, None) for rows in runs]), pieces)
    assert np.bincount(pieces).tolist() == [15] * 4


def test_a_cluster_stays_in_one_fold(table):
    table["firm"] = np.arange(60) % 12
    pieces = divided(table, 5, cluster="firm")[1]
    assert (table.assign(piece=pieces).groupby("firm")["piece"].nunique() == 1).all()
    assert len(set(pieces)) == 5


def test_given_folds_follow_their_labels_past_dropped_rows(table):
    table.loc[3, "x"], table.loc[4, "g"] = np.nan, None
    pieces = divided(table, None, fold_labels="g")[1]
    assert pieces.tolist() == ["abc".index(label) for label in table["g"].drop([3, 4])]


def test_given_folds_that_split_a_cluster_draw_a_caution(table):
    assert codes(divided(table, None, fold_labels="g", cluster="k")[0]) == {"folds_split_clusters"}
    assert not divided(table, None, fold_labels=table["k"] // 2, cluster="k")[0].notes


def test_forward_folds_train_on_all_the_past_and_nothing_else(table):
    folds, pieces = divided(table, ir.forward_folds(4))
    for number, (train, test) in enumerate(folds.splits(), 1):
        assert np.flatnonzero(np.isin(pieces, train)).tolist() == [*range(12 * number)]
        assert np.flatnonzero(pieces == test).tolist() == [*range(12 * number, 12 * number + 12)]
        assert all(max(inner) < held < test for inner, held in folds.splits(train))
    assert number == 4


@pytest.mark.parametrize(
    ("folds", "cause"),
    [(1, "2 or more"), (2.5, "whole number"), (5000, "limit"), ([1] * 60, "gives 1 fold"),
     ("fold", "no column 'fold'"), (ir.forward_folds(30), "too few rows"),
     ([([0, 1], [2]), ([2], [0, 1])], "one value for each row")],
)  # fmt: skip
def test_bad_folds_are_refused(folds, cause, table):
    with pytest.raises(ir.InferregError, match=cause):
        ir.ridge("y ~ x", table, folds=folds)
