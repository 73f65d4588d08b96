"""Awkward designs, and optimality recomputed from the rows."""

import numpy as np
from support import ar_design

FLAWS = (
    "none", "duplicate", "negated", "constant", "sum", "near_duplicate", "dummies", "ties",
    "scales", "all_duplicates", "exact_response",
)  # fmt: skip


def awkward(seed, n, p, rho, flaw):
    """X and y, with one of the `FLAWS`. `p` is at least 5."""
    rng = np.random.default_rng(seed)
    x = ar_design(rng, n, p, rho)
    a, b, c, d, e = rng.permutation(min(p, 12))[:5]
    match flaw:
        case "duplicate":
            x[:, b] = x[:, c] = x[:, a]
        case "negated":
            x[:, b] = 7 - 3 * x[:, a]
        case "constant":
            x[:, a], x[:, b] = 0.1, 0
        case "sum":
            x[:, c], x[:, e] = x[:, a] + x[:, b], x[:, a] - x[:, d]
        case "near_duplicate":
            x[:, b] = x[:, a] + 10 ** rng.uniform(-12, -3) * rng.standard_normal(n)
        case "dummies":
            x[:, :5] = np.arange(n)[:, None] % 5 == np.arange(5)
        case "ties":
            x = np.sign(x)
        case "all_duplicates":
            x[:, p - p // 2 :] = x[:, : p // 2]
    y = x[:, [a, b, c, d]] @ [2, 1, -1.5, 1] + (flaw != "exact_response") * rng.standard_normal(n)
    if flaw == "scales":
        x = (x + 10 ** rng.uniform(0, 4, p)) * 10 ** rng.uniform(-8, 8, p)
    return x, (np.round(y) if flaw == "ties" else y)


def violation(fit, x, y, w=None, standardize=True, intercept=True, free=()):
    """The worst breach of the KKT conditions on a fit's path, zeros included, over lambda."""
    share = np.full(len(y), 1 / len(y)) if w is None else w / w.sum()
    centred = x - share @ x
    varies = np.ptp(x, axis=0) > 0
    scale = np.where(varies, np.sqrt(share @ centred**2), 1 if intercept else np.abs(x[0]))
    scale = np.where(scale > 0, scale, 1) if standardize else np.ones(x.shape[1])
    z = (centred * varies if intercept else x) / scale
    b = fit.path.to_numpy()[:, int(intercept) :] * scale
    lam = fit.path.index.to_numpy()[:, None]
    penalty = lam * ~np.isin(np.arange(x.shape[1]), free)
    residuals = y - intercept * (share @ y) - b @ z.T
    gradient = (residuals * share) @ z - penalty * (1 - fit.l1_ratio) * b
    l1 = penalty * fit.l1_ratio
    breach = np.where(b != 0, np.abs(gradient - l1 * np.sign(b)), np.abs(gradient) - l1)
    return (breach / lam).max()
