"""Small panels, and the textbook form of a mixed model, with every matrix written out."""

import json

import numpy as np
import pandas as pd
from scipy.linalg import block_diag


def reference_case(reference, name):
    case = json.loads((reference / "values" / f"{name}.json").read_text(encoding="utf-8"))
    return case, pd.read_csv(reference / "data" / case["data"])


def panel(seed=0, workers=24, years=5, firms=6):
    """Unbalanced, with effects that go with x."""
    rng = np.random.default_rng(seed)
    worker, year = (part.ravel() for part in np.indices((workers, years)))
    firm = rng.integers(firms, size=len(worker))
    own = rng.normal(size=workers)[worker] + rng.normal(size=firms)[firm] + 0.3 * year
    x, z = rng.normal(size=(2, len(worker))) + 0.5 * own
    data = pd.DataFrame({"worker": worker, "year": 2000 + year, "x": x, "z": z})
    data["firm"], data["region"] = [f"f{i}" for i in firm], worker % 4
    data["kind"], data["w"] = rng.choice(list("abc"), len(x)), rng.uniform(0.5, 3, len(x))
    data["y"] = x - 0.5 * z + 2 * own + rng.normal(size=len(x))
    return data[(year < 3) | (rng.random(len(x)) < 0.7)].reset_index(drop=True)


def dummies(labels, levels):
    return 1.0 * (np.asarray(labels)[:, None] == np.asarray(levels))


class Dense:
    """`terms` lists a grouping column with the columns whose effects vary, as a function."""

    def __init__(self, data, x, terms, covariances, sigma, w=1.0):
        self.data, self.terms, self.x, self.sigma = data, terms, x, sigma
        self.levels = [np.unique(data[group]) for group, _ in terms]
        blocks = [
            np.kron(np.eye(len(own)), c) for own, c in zip(self.levels, covariances, strict=True)
        ]
        self.covariances, self.g = covariances, block_diag(*blocks)
        self.z = self.z_of(data)
        self.v = self.z @ self.g @ self.z.T + np.diag(sigma**2 / (w * np.ones(len(data))))
        self.inverse, y = np.linalg.inv(self.v), data["y"].to_numpy()
        self.covariance = np.linalg.inv(x.T @ self.inverse @ x)
        self.coef = self.covariance @ x.T @ self.inverse @ y
        self.residual = y - x @ self.coef
        self.effects = self.g @ self.z.T @ self.inverse @ self.residual

    def z_of(self, rows):
        parts = (
            dummies(rows[group], levels)[:, :, None] * columns(rows)[:, None]
            for (group, columns), levels in zip(self.terms, self.levels, strict=True)
        )
        return np.hstack([part.reshape(len(rows), -1) for part in parts])

    def log_likelihood(self, reml):
        n, p = self.x.shape
        deviance = np.linalg.slogdet(self.v)[1] + self.residual @ self.inverse @ self.residual
        deviance += (n - p * reml) * np.log(2 * np.pi)
        return -(deviance - reml * np.linalg.slogdet(self.covariance)[1]) / 2

    def error_variances(self, x, z):
        """Of x b + z u as a prediction (Henderson, 1975)."""
        gain = z @ self.g @ self.z.T @ self.inverse
        left = x - gain @ self.x
        return np.diag(
            z @ self.g @ z.T - gain @ self.z @ self.g @ z.T + left @ self.covariance @ left.T
        )


def ones(rows):
    return np.ones((len(rows), 1))


def with_x(rows):
    return np.column_stack([np.ones(len(rows)), rows["x"]])
