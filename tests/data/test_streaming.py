"""Data read in parts gives what the same data gives in memory."""

import gc
import gzip
import tempfile

import numpy as np
import pandas as pd
import pytest
from data_support import assert_same_fit, long_table
from numpy.testing import assert_allclose
from support import codes

import inferreg as ir
from inferreg import arrays
from inferreg.data.design import passes
from inferreg.data.readers import delimited, files, parquet
from inferreg.inference import absorbing
from inferreg.options.declared import ReadOptions

FORMULA = "y ~ scale(x) * g + poly(z, 2) + ns(x, 3):h"
KINDS = ["csv", "gzip", "parquet", "one row group", "folder of csv", "folder of parquet"]


@pytest.fixture(scope="module")
def frame():
    return long_table()


@pytest.fixture
def streamed(monkeypatch, tmp_path):
    """Saves a table so that it is read in about five parts, of several blocks each."""

    def save(frame, kind="csv"):
        text = frame.to_csv(index=False).encode()
        monkeypatch.setattr(files, "LARGE_BYTES", 0)
        monkeypatch.setattr(delimited, "PART_BYTES", len(text) // 5)
        monkeypatch.setattr(parquet, "PART_VALUES", frame.size // 5)
        monkeypatch.setattr(arrays, "BLOCK_VALUES", 2000)
        if kind.startswith("folder"):
            path = tmp_path
            for number, rows in zip(
                [1, 2, 9, 10], np.split(frame.index, [1, 500, 500]), strict=True
            ):
                if kind.endswith("csv"):
                    frame.loc[rows].to_csv(path / f"part-{number}.csv", index=False)
                else:
                    frame.loc[rows].to_parquet(path / f"part-{number}.parquet")
            (path / "_SUCCESS").touch()
        elif kind in ("csv", "gzip"):
            path = tmp_path / ("t.csv" if kind == "csv" else "t.csv.gz")
            path.write_bytes(text if kind == "csv" else gzip.compress(text))
        else:
            path = tmp_path / "t.parquet"
            frame.to_parquet(path, row_group_size=100 if kind == "parquet" else None)
        source = files.open_source(path, ReadOptions())
        assert len(source.parts) >= 4 and not source.in_memory
        return path

    return save


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_source(kind, frame, streamed):
    expected = ir.ols(FORMULA, frame, weights="w", cluster="firm")
    assert "g[T.a]" in expected.coef  # the late level sorts first, so it is the reference
    path = streamed(frame, kind)
    fit = ir.ols(FORMULA, path, weights="w", cluster="firm")
    assert_same_fit(fit, expected)
    assert fit.design.origin.dropped == expected.design.origin.dropped
    assert_allclose(fit.predict(path), expected.predict(frame), 1e-9)


@pytest.mark.parametrize(
    "options",
    [{"cov": "HC3"}, {"cov": "HAC", "lags": 5}, {"cov": "CR2", "cluster": "firm"},
     {"cluster": ["firm", "k"]}, {"cov": "HC1", "weights": np.arange(1200) % 7}],
)  # fmt: skip
def test_robust_errors(options, frame, streamed):
    expected = ir.ols("y ~ x + z + h", frame, **options)
    assert_same_fit(ir.ols("y ~ x + z + h", streamed(frame), **options), expected)


@pytest.mark.parametrize(
    ("model", "options"),
    [("lasso", {}), ("lasso", {"cluster": "firm"}), ("ridge", {"folds": "loo"}),
     ("elastic_net", {"folds": "k"}), ("ridge", {"folds": ir.forward_folds(3)})],
)  # fmt: skip
def test_cross_validation(model, options, frame, streamed):
    expected = getattr(ir, model)(FORMULA, frame, **options)
    fit = getattr(ir, model)(FORMULA, streamed(frame), **options)
    assert_allclose(fit.cv, expected.cv, 1e-9)
    assert_allclose(fit.coef, expected.coef, 1e-9)


def test_what_needs_the_rows_again(frame, streamed):
    def answers(data):
        fit = ir.ols("y ~ x + z + h", data)
        comparison = ir.compare("y ~ x + z + h", data, models=["ols", "lasso"], folds=3)
        interval = fit.predict_interval(frame[:5], kind="conformal")
        return fit.influence(), interval, comparison.table()

    for expected, found in zip(answers(frame), answers(streamed(frame)), strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("kind", ["csv", "folder of csv"])
def test_a_stray_cell_in_the_last_part(kind, frame, streamed):
    path = streamed(frame.assign(k=[*frame["k"][:-1], "?"]), kind)
    with pytest.raises(ir.InferregError, match=r"'k' is numeric except for '\?' in row 1200\b"):
        ir.ols("y ~ k", path)
    assert_same_fit(ir.ols("y ~ k", path, read={"na": "?"}), ir.ols("y ~ k", frame[:-1]))


@pytest.mark.parametrize(
    "cells",
    [
        [None] * 900 + ["a", "b", "c"] * 100,
        ["1", "2"] * 150 + ["a", "b", "c"] * 300,
        ["1,500", "2,250"] * 599 + ["1,5", "2"],
        ["01/02/2024", "03/04/2024"] * 599 + ["01/31/2024"] * 2,
        ["1", "2"] * 599 + ["1,000.5", "NA"],
    ],
    ids=["empty", "digits", "decimal comma", "date order", "thousands"],
)
def test_a_columns_type_is_not_taken_from_its_start(cells, frame, streamed):
    frame = frame.assign(v=cells)
    expected = ir.ols("y ~ v", frame)
    assert_same_fit(ir.ols("y ~ v", streamed(frame)), expected)


def test_subtotals_that_span_parts(frame, streamed, monkeypatch):
    rows = frame[["h", "z", "y"]]
    halves = rows[:600], rows[600:]
    sums = [half[["z", "y"]].sum().to_frame().T.assign(h="Subtotal") for half in halves]
    path = streamed(pd.concat([halves[0], sums[0], halves[1], sums[1]]))
    assert "unchecked_total" in codes(ir.ols("y ~ z", path))
    monkeypatch.setattr(files, "LARGE_BYTES", 1 << 20)  # held whole, it can be checked
    assert_same_fit(ir.ols("y ~ z", path), ir.ols("y ~ z", rows))


def test_sampled_knots_say_so_and_do_not_depend_on_the_parts(frame, streamed, monkeypatch):
    for module in ("formula.transforms", "design.factors"):
        monkeypatch.setattr(f"inferreg.data.{module}.KNOT_SAMPLE", 100)
    expected = ir.ols("y ~ ns(x, 4)", frame)
    assert_same_fit(ir.ols("y ~ ns(x, 4)", streamed(frame)), expected)
    assert "sampled_knots" in codes(expected)


def test_a_part_is_never_cut_inside_quotes(frame, streamed):
    frame = frame.replace({"h": {"u": 'one\n"two",\n\nthree\n' * 3 + "."}})
    expected = ir.ols("y ~ h + x", frame)
    assert_same_fit(ir.ols("y ~ h + x", streamed(frame)), expected)


def test_passes_agree_with_and_without_room_to_spool(frame, streamed, monkeypatch):
    path = streamed(frame)
    spooled = ir.ols(FORMULA, path, cov="HC1")
    spooled.table(), spooled.influence()
    monkeypatch.setattr(passes, "has_room", lambda size: False)
    unspooled = ir.ols(FORMULA, path, cov="HC1")
    assert spooled.influence().equals(unspooled.influence())
    assert spooled.design.map._spool and not unspooled.design.map._spool


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_that_changes_is_never_mixed_into_a_fit(kind, frame, streamed, monkeypatch):
    monkeypatch.setattr(passes, "has_room", lambda size: False)
    fit = ir.ols("y ~ x", streamed(frame, kind))
    streamed(frame.assign(y=frame["z"]), kind)
    with pytest.raises(ir.InferregError, match="has changed"):
        fit.influence()


def test_a_folder_matches_columns_by_name(frame, tmp_path):
    frame[:600].to_csv(tmp_path / "a.csv", index=False)
    frame[600:].iloc[:, ::-1].to_parquet(tmp_path / "b.parquet")
    assert_same_fit(ir.ols(FORMULA, tmp_path), ir.ols(FORMULA, frame))
    frame.drop(columns="z").to_csv(tmp_path / "c.csv", index=False)
    with pytest.raises(ir.InferregError, match="'a.csv' and 'c.csv'.*'z'"):
        ir.ols(FORMULA, tmp_path)


def test_no_temporary_file_outlives_its_fit(frame, streamed, tmp_path_factory, monkeypatch):
    path, scratch = streamed(frame, "gzip"), tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    fit = ir.ols(FORMULA, path, cov="HC1")
    assert list(scratch.iterdir())
    del fit
    gc.collect()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("fit", "formula", "options"),
    [
        (ir.ols, "y ~ x + g | firm", {"cluster": "firm"}),
        (ir.ols, "y ~ x | firm + g:h", {"cov": "HC3"}),
        (ir.ridge, "y ~ x + z | firm", {}),
        (ir.mixed, "y ~ x + g + (x | firm)", {}),
        (ir.ols, "diff(y) ~ lag(x)", {"time": "t", "lags": 2}),
    ],
)
def test_groups_and_times_do_not_depend_on_the_parts(
    fit, formula, options, frame, streamed, monkeypatch
):
    frame = frame.assign(t=np.random.default_rng(0).permutation(len(frame)))
    frame.loc[3, "firm"] = frame["firm"].dropna().max() * 2  # alone in its group
    expected = fit(formula, frame, weights="w", **options)
    monkeypatch.setattr(absorbing, "_WORTH_HOLDING", 0)
    found = fit(formula, path := streamed(frame), weights="w", **options)
    assert_allclose(found.table(), expected.table(), 1e-5 if fit is ir.mixed else 1e-9)
    assert_allclose(found.predict(path), expected.predict(frame), 1e-6)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_matrix_of_any_size_is_scanned_for_gaps_and_for_changes(is_large, monkeypatch):
    monkeypatch.setattr("inferreg.data.design.matrix._COPIED_VALUES", 0)
    if is_large:
        monkeypatch.setattr("inferreg.data.design.matrix.BLOCK_VALUES", 1)
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((50, 3)), rng.standard_normal(50)
    fit = ir.ols(X=x, y=y)
    x[[0, 1]] = x[[1, 0]]
    with pytest.raises(ir.InferregError, match="has changed"):
        fit.influence()
    x[7, 1] = np.nan
    assert ir.ols(X=x, y=y).n_obs == 49
