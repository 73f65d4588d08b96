"""Our lambda in other tools' terms. All assume the scaled columns, which only glmnet makes itself."""

from inferreg.errors import choice

TOOLS = ("sklearn", "scikit-learn", "statsmodels", "glmnet", "textbook")


class Translated(float):
    """The other tool's penalty, with its mixing value and the `call` that uses them."""

    l1_ratio: float
    call: str

    def __repr__(self) -> str:
        return f"{float(self)!r}  # {self.call}"

    def __str__(self) -> str:
        return repr(float(self))


def translate(tool: str, lam: float, l1_ratio: float, n: int, response_sd: float) -> Translated:
    tool, mix = choice("tool", tool, TOOLS), l1_ratio
    if tool == "glmnet":  # which divides the ridge part by the response's deviation
        factor = l1_ratio + (1 - l1_ratio) * response_sd
        value, mix = lam * factor, l1_ratio / factor if factor else 0.0
        call = f"glmnet(X, y, alpha={mix:.6g}, lambda={value:.6g})"
    elif tool == "statsmodels":
        value = lam
        call = f"OLS(y - y.mean(), Z).fit_regularized(alpha={value:.6g}, L1_wt={mix:.6g})"
    elif tool == "textbook":
        value = n * lam * (1 + l1_ratio)
        mix = 2 * l1_ratio / (1 + l1_ratio)
        penalty = {0.0: "|b|^2", 1.0: "|b|_1"}.get(mix, f"({mix:.6g} |b|_1 + {1 - mix:.6g} |b|^2)")
        call = f"RSS + {value:.6g} {penalty}, on Z"
    elif l1_ratio == 0:
        value = n * lam
        call = f"Ridge(alpha={value:.6g}).fit(Z, y)"
    else:
        value = lam
        model = "Lasso(" if mix == 1 else f"ElasticNet(l1_ratio={mix:.6g}, "
        call = f"{model}alpha={value:.6g}).fit(Z, y)"
    result = Translated(value)
    result.l1_ratio, result.call = mix, call
    return result
