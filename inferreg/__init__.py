"""Linear regression with checked numbers and honest uncertainty.

>>> import inferreg as ir
>>> fit = ir.mle("progression ~ bmi + bp", ir.datasets.diabetes())
>>> fit.n_obs
442
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from inferreg.notes import InferregError, InferregWarning
from inferreg.registry import MODELS

if TYPE_CHECKING:
    from inferreg import datasets
    from inferreg.analysis.api import Analysis, analyze, export_table, load
    from inferreg.analysis.event_study import EventStudy, event_study
    from inferreg.data.readers.files import read_table
    from inferreg.models.additive import AdditiveFit
    from inferreg.models.functions import (
        additive,
        best_subset,
        elastic_net,
        gls,
        group_lasso,
        lasso,
        mixed,
        mle,
        ols,
        ridge,
    )
    from inferreg.models.linear import LinearFit
    from inferreg.models.mixed import MixedFit
    from inferreg.models.one_sample import gaussian_mean, proportion
    from inferreg.models.penalized import PenalizedFit
    from inferreg.models.subset import SubsetFit
    from inferreg.notes import Note
    from inferreg.options.declared import forward_folds
    from inferreg.studies.compare import compare
    from inferreg.studies.coverage import audit

__version__ = "0.1.0"

__all__ = [
    "AdditiveFit", "Analysis", "EventStudy", "InferregError", "InferregWarning", "LinearFit",
    "MixedFit", "Note", "PenalizedFit", "SubsetFit", "additive", "analyze", "audit", "best_subset",
    "compare", "datasets", "elastic_net", "event_study", "export_table", "forward_folds",
    "gaussian_mean", "gls", "group_lasso", "lasso", "load", "mixed", "mle", "ols", "proportion",
    "read_table", "ridge",
]  # fmt: skip

# Loaded on first use, so that `import inferreg` and `inferreg --help` do not wait for pandas.
_HOMES = {
    "analysis.api": ("Analysis", "analyze", "export_table", "load"),
    "analysis.event_study": ("EventStudy", "event_study"),
    "data.readers.files": ("read_table",),
    "options.declared": ("forward_folds",),
    "models.additive": ("AdditiveFit",),
    "models.functions": tuple(name for name in MODELS if name in __all__),
    "models.linear": ("LinearFit",),
    "models.mixed": ("MixedFit",),
    "models.one_sample": ("gaussian_mean", "proportion"),
    "models.penalized": ("PenalizedFit",),
    "models.subset": ("SubsetFit",),
    "notes": ("Note",),
    "studies.coverage": ("audit",),
    "studies.compare": ("compare",),
}


def __getattr__(name: str) -> object:
    if name in ("datasets", "sklearn"):
        return _import_module(f"inferreg.{name}")
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(_import_module(f"inferreg.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'inferreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
