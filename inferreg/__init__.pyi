from . import datasets
from . import sklearn as sklearn
from .analysis.api import Analysis, analyze, export_table, load
from .analysis.event_study import EventStudy, event_study
from .data.readers.files import read_table
from .models.additive import AdditiveFit
from .models.functions import (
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
from .models.linear import LinearFit
from .models.mixed import MixedFit
from .models.one_sample import gaussian_mean, proportion
from .models.penalized import PenalizedFit
from .models.subset import SubsetFit
from .notes import InferregError, InferregWarning, Note
from .options.declared import forward_folds
from .studies.compare import compare
from .studies.coverage import audit

__version__: str

__all__ = [
    "AdditiveFit", "Analysis", "EventStudy", "InferregError", "InferregWarning", "LinearFit",
    "MixedFit", "Note", "PenalizedFit", "SubsetFit", "additive", "analyze", "audit", "best_subset",
    "compare", "datasets", "elastic_net", "event_study", "export_table", "forward_folds",
    "gaussian_mean", "gls", "group_lasso", "lasso", "load", "mixed", "mle", "ols", "proportion",
    "read_table", "ridge",
]  # fmt: skip
