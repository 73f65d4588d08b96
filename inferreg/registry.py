"""The models, and the sections of a report: a row for each.

A row names its code rather than importing it, so that `--help` can list the models at once.
"""

from collections.abc import Callable
from dataclasses import dataclass

MEAN = "mean"  # the baseline of every comparison
MLE, OLS = "mle", "ols"  # the pair whose intervals and diagnostics a report is built around
MIXED, GLS = "mixed", "gls"  # for random effects, and for any other structure in the noise
ADDITIVE, LOG_PREDICTORS, LOG_RESPONSE = CURVED = "additive", "log_predictors", "log_response"
UNPENALIZED = {MLE, OLS, MIXED, GLS}
METHODS = ("reml", "ml")  # of a mixed model
READING = (  # the options that are given within read=
    "sep", "decimal", "encoding", "header_row", "sheet", "na", "date_order", "first_year",
    "time_format",
)  # fmt: skip


@dataclass(frozen=True)
class ModelEntry:
    home: str  # its subclass of `Fit`, which fits, summarises and cross-checks
    title: str
    colour: str
    options: tuple[str, ...] = ()  # the fields of `Settings` that it reads
    tables: tuple[str, ...] = ()  # for --show
    selects: bool = False  # whether it drops terms
    article: str = ""  # before its title, in a sentence
    leaves_one_out: bool = False
    effort: int = 9  # to explain and defend; among tied models, the least is recommended
    by_default: Callable[[int], bool] = bool  # on a design with this many columns
    needs_groups: bool = False  # to be a default: a penalised term of several columns
    citation: str = ""  # for the methods; one in references.txt


_LINEAR_OPTIONS = ("cov", "lags", "solver")
_LINEAR_TABLES = (
    "means", "contrasts", "slopes", "anova", "diagnostics", "vif", "influence", "sensitivity",
    "sigma", "covariance", "trace", "bootstrap", "group_effects", "effect_sizes",
)  # fmt: skip
_ADDITIVE_TABLES = (*(t for t in _LINEAR_TABLES if t not in ("trace", "bootstrap")), "smooths")
_MIXED_TABLES = (
    "means", "contrasts", "slopes", "anova", "diagnostics", "covariance", "variance_components",
    "correlations", "group_effects", "influence", "effect_sizes", "noise", "noise_covariance",
)  # fmt: skip
_PATH_OPTIONS = ("lam", "lambdas", "folds", "rule", "unpenalized", "penalty_factor")
_SCALED_OPTIONS = (*_PATH_OPTIONS, "standardize")
_PATH_TABLES = ("path", "cv", "debiased", "double_selection", "split", "seeds", "factors")
_SCALED_TABLES = (*_PATH_TABLES, "polyhedral", "translations")

# The colours are Okabe and Ito's, which readers with any common colour blindness can tell apart.
MODELS = {
    MLE: ModelEntry(
        "inferreg.models.linear:LinearFit", "maximum likelihood", "#0072b2",
        _LINEAR_OPTIONS, _LINEAR_TABLES, effort=1, by_default=lambda width: False,
    ),
    OLS: ModelEntry(
        "inferreg.models.linear:LinearFit", "least squares", "#0072b2",
        _LINEAR_OPTIONS, _LINEAR_TABLES, effort=1, by_default=lambda width: True,
    ),
    MIXED: ModelEntry(
        "inferreg.models.mixed:MixedFit", "mixed model", "#0072b2", ("method", "df", "cov"),
        _MIXED_TABLES, article="the ", by_default=lambda width: False,
    ),
    GLS: ModelEntry(
        "inferreg.models.mixed:MixedFit", "generalised least squares", "#0072b2",
        ("method", "df", "cov"), _MIXED_TABLES, by_default=lambda width: False,
    ),
    "ridge": ModelEntry(
        "inferreg.models.penalties:RidgeFit", "ridge", "#009e73",
        (*_SCALED_OPTIONS, "solver"), (*_SCALED_TABLES, "bias_variance", "trace"),
        leaves_one_out=True, effort=4, citation="Hoerl and Kennard 1970",
    ),
    "lasso": ModelEntry(
        "inferreg.models.penalties:LassoFit", "lasso", "#d55e00",
        (*_SCALED_OPTIONS, "relax"), (*_SCALED_TABLES, "stability"), selects=True, article="the ",
        effort=2, citation="Tibshirani 1996",
    ),
    "group_lasso": ModelEntry(
        "inferreg.models.penalties:GroupLassoFit", "group lasso", "#56b4e9",
        (*_PATH_OPTIONS, "relax", "groups"), (*_PATH_TABLES, "stability"), selects=True,
        article="the ", effort=3, needs_groups=True, citation="Yuan and Lin 2006",
    ),
    "elastic_net": ModelEntry(
        "inferreg.models.penalties:ElasticNetFit", "elastic net", "#cc79a7",
        (*_SCALED_OPTIONS, "relax", "l1_ratio"), (*_SCALED_TABLES, "stability"),
        selects=True, article="the ", effort=5, citation="Zou and Hastie 2005",
    ),
    "best_subset": ModelEntry(
        "inferreg.models.subset:SubsetFit", "best subset", "#e69f00",
        ("max_size", "lam", "folds", "rule", "unpenalized", "time_limit"), ("by_size",),
        selects=True, effort=6, by_default=lambda width: 0 < width <= 15,
        citation="Hocking and Leslie 1967",
    ),
    **{
        name: ModelEntry(
            "inferreg.models.additive:AdditiveFit", title, "#6a51a3", ("cov", "lags"),
            _ADDITIVE_TABLES, article="the ", effort=effort, by_default=lambda width: False,
        )
        for name, title, effort in (
            (ADDITIVE, "additive model", 7),
            (LOG_PREDICTORS, "additive model with logged predictors", 8),
            (LOG_RESPONSE, "log-scale model", 9),
        )
    },
}  # fmt: skip
TABLES = list(dict.fromkeys(table for entry in MODELS.values() for table in entry.tables))


def models_taking(option: str) -> list[str]:
    return [name for name, entry in MODELS.items() if option in entry.options]


# From a model to its charts by name. A fit reaches it by this name, since it lies in a later layer.
FIT_CHARTS = "inferreg.analysis.plotting:charts_of"


@dataclass(frozen=True)
class SectionEntry:
    home: str  # a function from `Results` to a `Section`, or to None if it has nothing to show
    title: str
    on_request: bool = False  # its work is done only if it is shown


_IN = "inferreg.report.sections"
SECTIONS = {
    "estimates": SectionEntry(f"{_IN}.estimates:estimates", "Estimates"),
    "sensitivity": SectionEntry(f"{_IN}.assumptions:sensitivity", "Sensitivity"),
    "checks": SectionEntry(f"{_IN}.assumptions:checks", "Model checks"),
    "comparison": SectionEntry(f"{_IN}.prediction:comparison", "Model comparison"),
    "regularization": SectionEntry(f"{_IN}.penalized:regularization", "Regularization"),
    "selection": SectionEntry(f"{_IN}.penalized:selection", "Intervals after selection", True),
    "predictions": SectionEntry(f"{_IN}.prediction:predictions", "Prediction intervals", True),
    "audit": SectionEntry(f"{_IN}.audit:audit", "Coverage audit", True),
    "data": SectionEntry(f"{_IN}.data:data", "Data"),
    "crosscheck": SectionEntry(f"{_IN}.closing:crosscheck", "Cross-check"),
    "methods": SectionEntry(f"{_IN}.methods:methods", "Methods"),
}
ESTIMATE, PREDICT, BOTH = "estimate", "predict", "both"
OF_PREDICTION = ("comparison", "regularization", "predictions")  # they lead a report for that
# The sections that a report has unless others are named.
PURPOSES = {
    ESTIMATE: tuple(n for n in SECTIONS if n not in (*OF_PREDICTION, "selection", "audit")),
    PREDICT: tuple(n for n in SECTIONS if n not in ("sensitivity", "selection", "audit")),
    BOTH: tuple(SECTIONS),
}
# It cannot be left out: a choice of sections must not hide a caution. Its function is also given
# the ids of the other sections' parts, all that they say, and the sections that were asked for.
LAST_SECTION = {"notes": SectionEntry(f"{_IN}.closing:notes", "Notes")}

# For each part of a fit's `Structure`, its subclass of `Description`. An earlier one wraps a later.
DESCRIPTIONS = {
    "imputation": "inferreg.descriptions.imputation:ImputedFit",
    "survey": "inferreg.descriptions.survey:SurveyFit",
    "absorbed": "inferreg.descriptions.absorbed:AbsorbedEffects",
    "smooths": "inferreg.descriptions.smooths:AdditiveModel",
    "noise": "inferreg.descriptions.noise:StructuredNoise",
    "random": "inferreg.descriptions.random_effects:MixedModel",
}
