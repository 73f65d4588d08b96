"""Fits on a Dask cluster of separate processes."""

import os
import pickle

import pandas as pd
import pytest
from data_support import assert_same_fit, long_table
from numpy.testing import assert_allclose

import inferreg as ir
from inferreg.cli.terminal import working
from inferreg.data.readers import delimited, files
from inferreg.data.sources import parts as module
from inferreg.inference import absorbing

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

FORMULA = "y ~ scale(x) * g + poly(z, 2) + h"
FRAME = long_table()


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_without_a_cluster_dask_uses_its_threads():
    gappy = dd.from_pandas(FRAME.assign(row=FRAME.index), npartitions=4).query("row > 400")
    assert_same_fit(ir.ols(FORMULA, gappy, cov="HC1"), ir.ols(FORMULA, FRAME[401:], cov="HC1"))


def test_a_dask_dataframe_that_changes_is_refused(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    fit = ir.ols("y ~ x", dd.read_parquet(tmp_path / "t.parquet"))
    FRAME.assign(y=FRAME["z"]).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ir.InferregError, match="different rows"):
        fit.influence()


def test_a_change_in_an_unused_column_does_not_matter():
    noisy = dd.from_pandas(FRAME, npartitions=3).map_partitions(
        lambda part: part.assign(junk=[{os.urandom(4)} for _ in range(len(part))])
    )
    assert_same_fit(ir.ols("y ~ x", noisy, cov="HC1"), ir.ols("y ~ x", FRAME, cov="HC1"))


def test_rows_that_come_in_another_order_each_time_are_put_back():
    unsteady = dd.from_pandas(FRAME, npartitions=3).map_partitions(lambda part: part.sample(frac=1))
    fit = ir.ols(FORMULA, unsteady, cov="HC3")
    assert_same_fit(fit, ir.ols(FORMULA, FRAME, cov="HC3"))
    assert fit.influence().equals(fit.influence())


def assert_merges_and_shuffles_are_fitted():
    sizes = FRAME.groupby("h", as_index=False).agg(size=("z", "std"))
    parts, formula = dd.from_pandas(FRAME, npartitions=4), "y ~ x + g + size"
    merged = parts.merge(dd.from_pandas(sizes, npartitions=2), on="h", broadcast=False)
    expected = ir.ols(formula, FRAME.merge(sizes), cov="HC3")
    for frame in (merged, merged.shuffle("g")):
        assert_same_fit(ir.ols(formula, frame, cov="HC3"), expected)


def test_a_merge_or_a_shuffle_is_accepted_on_threads():
    with dask.config.set(scheduler="threads", **{"dataframe.shuffle.method": "disk"}):
        assert_merges_and_shuffles_are_fitted()


def test_a_merge_or_a_shuffle_is_accepted_on_a_cluster(client):
    assert_merges_and_shuffles_are_fitted()


def test_a_cluster_gives_the_in_memory_results(client):
    parts = dd.from_pandas(FRAME, npartitions=3)
    options = {"weights": "w", "cluster": "firm"}
    assert_same_fit(ir.ols(FORMULA, parts, **options), ir.ols(FORMULA, FRAME, **options))
    assert_allclose(ir.lasso(FORMULA, parts).cv, ir.lasso(FORMULA, FRAME).cv, 1e-9)


def test_what_workers_return_does_not_grow_with_the_rows(client, monkeypatch):
    sizes = []

    def measured(pairs):
        results = list(module.on_dask(pairs))
        sizes[-1] += len(pickle.dumps(results))
        return iter(results)

    monkeypatch.setattr("inferreg.data.sources.source.on_dask", measured)
    for copies in (2, 40):
        sizes.append(0)
        parts = dd.from_pandas(FRAME.iloc[[*range(1200)] * copies], npartitions=2, sort=False)
        ir.ols(FORMULA, parts, cluster="firm").table()
    assert 0 < sizes[1] < 1.5 * sizes[0]


def test_a_scheduler_address_sends_a_files_parts_to_the_workers(client, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGE_BYTES", 0)
    monkeypatch.setattr(delimited, "PART_BYTES", 15_000)
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    with working(client.scheduler.address):
        fit = ir.ols(FORMULA, tmp_path / "t.csv", cov="HC1")
        assert os.getpid() not in set(fit.design.map(lambda block: os.getpid()))
        assert_same_fit(fit, ir.ols(FORMULA, FRAME, cov="HC1"))


def test_a_stray_cell_found_on_a_worker_is_reported(client):
    parts = dd.from_pandas(FRAME.assign(z=[*map(str, FRAME["z"][:-1]), "?"]), npartitions=3)
    with pytest.raises(ir.InferregError, match=r"'\?' in row 1200"):
        ir.ols("y ~ z", parts)


def test_a_worker_lost_in_the_middle_of_a_fit(client, tmp_path):
    def read(partition):
        """Ends its own process when the last partition is read for the fourth time."""
        if len(partition) and partition.index[-1] == 1199:
            with open(tmp_path / "reads", "ab") as log:
                log.write(b".")
            if (tmp_path / "reads").stat().st_size == 4:
                os._exit(1)
        return partition

    before = set(client.run(os.getpid).values())
    parts = dd.from_pandas(FRAME, npartitions=3)
    fit = ir.ols(FORMULA, parts.map_partitions(read, meta=parts._meta), cluster="firm")
    assert_same_fit(fit, ir.ols(FORMULA, FRAME, cluster="firm"))
    assert before - set(client.run(os.getpid).values())


@pytest.mark.parametrize(
    ("fit", "formula"), [(ir.ols, "y ~ x | firm"), (ir.mixed, "y ~ (1 | firm)")]
)
def test_grouped_models_are_fitted_on_a_cluster(fit, formula, client, monkeypatch):
    monkeypatch.setattr(absorbing, "_WORTH_HOLDING", 0)
    found, expected = (fit(formula, data) for data in (dd.from_pandas(FRAME, npartitions=2), FRAME))
    assert_allclose(found.table(), expected.table(), 1e-5)


def test_smooths_are_fitted_and_compared_on_a_cluster(client):
    parts = dd.from_pandas(FRAME, npartitions=4)
    ours, expected = (ir.additive("y ~ s(x) + g", rows) for rows in (parts, FRAME))
    pd.testing.assert_frame_equal(ours.table(), expected.table(), rtol=1e-5)
    ours, expected = (ir.compare("y ~ x", rows, models=["additive"]) for rows in (parts, FRAME))
    pd.testing.assert_frame_equal(ours.table(), expected.table(), rtol=1e-5)
