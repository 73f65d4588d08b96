"""On a few columns NumPy solves the path. The kernels must give the same, since they stand in."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import enet_path

import inferreg as ir
from inferreg.solvers import small


def correlated(seed, n=60, p=12):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p)) + rng.uniform(0, 3) * rng.standard_normal((n, 1))
    y = x[:, :4] @ rng.standard_normal(4) + rng.standard_normal(n)
    return (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean()


@pytest.mark.parametrize("share", [1, 0.5])
@pytest.mark.parametrize("seed", range(5))
def test_the_path_is_scikit_learns(seed, share):
    x, y = correlated(seed)
    lambdas, expected, _ = enet_path(x, y, l1_ratio=share, tol=1e-14, max_iter=10**6)
    gram, c, l1 = x.T @ x / len(y), x.T @ y / len(y), np.outer(lambdas * share, np.ones(12))
    b, violation = small.small_path(gram, c, np.ones(12, dtype=int), l1, lambdas * (1 - share))
    assert_allclose(b, expected.T, atol=1e-8)
    assert violation.max() < 1e-9


@pytest.mark.parametrize("seed", range(20))
def test_groups_meet_their_optimality_conditions(seed):
    x, y = correlated(seed)
    groups = np.split(np.arange(12), [1, 2, 5, 9])
    x = np.column_stack([np.linalg.qr(x[:, group])[0] for group in groups])
    sizes, c = np.array([len(group) for group in groups]), x.T @ y
    l1 = np.outer(np.linalg.norm(c) * np.geomspace(1, 1e-4, 100), np.sqrt(sizes))
    path, _ = small.small_path(x.T @ x, c, sizes, l1, np.zeros(100))
    for b, limits in zip(path, l1, strict=True):
        for group, limit in zip(groups, limits, strict=True):
            pull, length = (y - x @ b) @ x[:, group], np.linalg.norm(b[group])
            if length:
                assert_allclose(pull, limit * b[group] / length, atol=1e-9 * limit)
            else:
                assert np.linalg.norm(pull) <= limit * (1 + 1e-9)


@pytest.mark.parametrize("model", [ir.lasso, ir.elastic_net, ir.group_lasso])
@pytest.mark.parametrize("options", [{}, {"penalty_factor": "adaptive"}, {"unpenalized": "sex"}])
def test_a_kernel_gives_the_same_fit(model, options, monkeypatch):
    def estimates():
        return model("body_mass_g ~ .", ir.datasets.penguins(), lam=9, **options).table()[
            "estimate"
        ]

    in_numpy = estimates()
    monkeypatch.setattr(small, "MOST_COLUMNS", 0)
    assert_allclose(in_numpy, estimates(), rtol=1e-6)
