"""The data arguments that every model takes, in all the forms that users give them."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from inferreg.arrays import Array
from inferreg.data.design.blocks import MOST_EXPANDED, Design
from inferreg.data.design.build import build_design
from inferreg.data.design.grouping import Roles
from inferreg.data.design.matrix import checked_copy, matrix_design, with_sparse_columns
from inferreg.data.design.weights import untyped
from inferreg.data.formula.encoding import Factor
from inferreg.data.formula.expression import Node
from inferreg.data.formula.parsing import Formula, parse_formula
from inferreg.data.readers.files import open_source
from inferreg.data.rows.filling import MissingHandling
from inferreg.data.sources.names import Names
from inferreg.data.sources.source import Source
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import DROP, FREQUENCY, MULTIPLE, SAMPLING, Request, read_options

Parsed = tuple[Source, Formula]  # a formula, and the table whose columns it names


def shape_of(values: Any) -> tuple[int, ...]:
    try:
        return np.shape(values)
    except ValueError:  # ragged
        return ()


@dataclass
class Pairing:
    """pandas objects are paired by index, and all else by position."""

    index: pd.Index | None
    owner: str = "the data"
    notes: list[Note] = field(default_factory=list)

    def paired(self, role: str, values: Any) -> Any:
        """A copy of one value for each row."""
        if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
            values = values.iloc[:, 0]
        if isinstance(values, pd.Series):
            return self._by_index(role, values).array.copy()
        if shape_of(values)[1:] == (1,):
            values = np.asarray(values)[:, 0]
        if len(shape_of(values)) != 1:
            raise InferregError(f"{role} must be a column's name, or have one value for each row.")
        values = values if isinstance(values, np.ndarray) else list(values)
        return pd.Series(values, copy=True).array

    def _by_index(self, role: str, values: pd.Series) -> pd.Series:
        if self.index is None:  # the table has none, so the first pandas object gives one
            self.index, self.owner = values.index, role
        if values.index.equals(self.index):
            return values
        differ = f"The index of {role} differs from that of {self.owner}"
        by_position = f"To pair them by position, pass {role} as an array, with .to_numpy()."
        are_plain = (i.equals(pd.RangeIndex(len(i))) for i in (self.index, values.index))
        if values.index.is_unique and self.index.isin(values.index).all():
            values = values.reindex(self.index)
            how = f"label, not by position. If an index was reset, that is wrong. {by_position}"
        elif len(values) == len(self.index) and any(are_plain):
            how = "position. If they are in different orders, that is wrong: give both one index."
        else:
            raise InferregError(f"{differ}, and does not match it. {by_position}")
        self.notes.append(remark("index_differs", f"{differ}, so the rows are paired by {how}"))
        return values


def read_design(
    request: Request, fold_labels: object = None, handling: MissingHandling | None = None
) -> Design:
    """`fold_labels` is a column's name, or a label for each row."""
    handling = handling or MissingHandling(request.missing, request.min_count)
    build = partial(_with_roles, request, fold_labels, handling)
    given = [value is not None for value in (request.formula, request.data, request.X, request.y)]
    if given == [True, True, False, False]:
        variance, where = request.variance or "", request.where or ""
        parse = partial(parse_formula, request.formula, variance=variance, where=where)
        source = open_source(request.data, read_options(request.read), parse)
        return build((source, parse(source.finder)), Pairing(source.index))
    if given != [False, False, True, True]:
        raise InferregError("Give either a formula and data, or X= and y=.")
    if request.variance or request.where:
        raise InferregError("variance and where name columns, so they need a formula and data.")
    table = request.X
    if sparse.issparse(table):
        if request.weight_type == FREQUENCY:
            table = _expanded(table, Remedy("weight_type", FREQUENCY))
        elif _has_gaps_to_fill(request):
            table = _expanded(table, Remedy("missing", request.missing))
        else:
            return _from_sparse(request, fold_labels)
    pairing = Pairing(table.index if isinstance(table, pd.DataFrame | pd.Series) else None, "X")
    if not hasattr(table, "columns"):
        x = as_matrix(table)
        names = _column_names(request, x.shape[1])
        if request.missing == DROP and (design := _from_matrix(request, x, names, fold_labels)):
            return design
        table = pd.DataFrame(x, columns=names).infer_objects()
    source = open_source(table, read_options(request.read))
    return build(_beside_response(request, source, pairing, "."), pairing)


def _column_names(request: Request, width: int) -> list[str]:
    return [f"x{j + 1}" for j in range(width)] if request.names is None else list(request.names)


def _beside_response(request: Request, source: Source, pairing: Pairing, terms: str) -> Parsed:
    label = given_name if isinstance(given_name := getattr(request.y, "name", None), str) else "y"
    name = f"({label})" if label in source.names else label
    source = replace(source, extras={name: pairing.paired("y", request.y)})
    formula = parse_formula(f"y ~ {terms}", Names(["y"]))
    response = Factor(label, Node("column", text=name))
    return source, replace(formula, response=response, text=f"{label} ~ .", sets_aside=False)


def _has_gaps_to_fill(request: Request) -> bool:
    """In a sparse X; or in its response, which only imputation fills."""
    x: Any = request.X
    lacks_y = request.missing == MULTIPLE and np.any(pd.isna(np.asarray(request.y)))
    return request.missing != DROP and bool(lacks_y or np.isnan(x.tocsr().data).any())


def _expanded(x: Any, option: Remedy) -> Array:
    if math.prod(x.shape) > MOST_EXPANDED:
        raise InferregError(
            f"{option} needs the rows in dense form, and a sparse X is "
            f"expanded only up to {MOST_EXPANDED:,} values. Prepare the rows beforehand."
        )
    return np.asarray(x.toarray())


def _from_sparse(request: Request, fold_labels: object) -> Design:
    """The response and the rows' roles take the usual route, beside a table of row numbers."""
    x, pairing = checked_copy(request.X), Pairing(None, "X")
    if not x.shape[1]:
        raise InferregError("X has no columns.")
    source = open_source({"(row)": np.arange(x.shape[0])}, read_options(request.read))
    parsed = _beside_response(request, replace(source, index=None), pairing, "1")
    with_intercept = replace(request, intercept=True)
    base = _with_roles(with_intercept, fold_labels, MissingHandling(), parsed, pairing)
    return with_sparse_columns(base, x, _column_names(request, x.shape[1]), request.intercept)


def _from_matrix(request: Request, x: Array, names: list[str], fold_labels: Any) -> Design | None:
    roles = (request.cluster, request.time, request.strata, request.weight_type)
    if any(role is not None for role in roles) or request.read or not x.size:
        return None
    given = [v for v in (request.y, request.weights, fold_labels) if v is not None]
    indexes = [v.index for v in (request.X, *given) if isinstance(v, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        return None
    if any(shape_of(v) != (len(x),) or np.ma.is_masked(v) for v in given):
        return None
    vectors = [np.asarray(v) for v in (request.y, request.weights) if v is not None]
    if any(v.dtype.kind not in "fiub" for v in (x, *vectors)):
        return None
    y, *w = (vector.astype(np.float64) for vector in vectors)
    design = matrix_design(x, y, w[0] if w else None, request.intercept, names, fold_labels)
    kind = untyped("", w[0].min(), w[0].max(), not np.any(w[0] % 1)) if w else ""
    return design and replace(design, weight_type=kind)


def _with_roles(
    request: Request, fold_labels: Any, handling: MissingHandling, parsed: Parsed, pairing: Pairing
) -> Design:
    source, formula = parsed
    names, extras = Names(source.names), dict(source.extras)

    def column(role: str, value: Any) -> Any:
        if value is None or isinstance(value, str):
            return value if value is None else names.find(value)
        extras[f"({role})"] = pairing.paired(role, value)
        return f"({role})"

    ways = _cluster_ways(request.cluster)
    clusters = tuple(map(column, ("cluster", "cluster 2"), ways))
    if len(set(clusters)) < len(clusters):
        raise InferregError("The two cluster columns are the same.")
    weights, folds = column("weights", request.weights), column("folds", fold_labels)
    time, strata = column("time", request.time), column("strata", request.strata)
    if request.weight_type and weights is None:
        raise InferregError(f"{Remedy('weight_type')} needs {Remedy('weights')}.")
    if strata and (request.weight_type or SAMPLING) != SAMPLING:
        raise InferregError(f"{Remedy('strata')} is for {Remedy('weight_type', SAMPLING)}.")
    kind = SAMPLING if strata else request.weight_type or ""
    roles = Roles(weights, clusters, folds, time, strata, kind)
    source = replace(source, extras=extras, notes=(*source.notes, *pairing.notes))
    return build_design(source, formula, roles, request.intercept, handling)


def as_matrix(values: Any) -> Array:
    if np.ma.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    try:
        x = np.asarray(values)
    except ValueError:
        raise InferregError("The rows of X are not all the same length.") from None
    if x.ndim not in (1, 2):
        raise InferregError(f"X has {x.ndim} dimensions, but must have rows and columns.")
    return x[:, None] if x.ndim == 1 else x


def _cluster_ways(cluster: Any) -> list[Any]:
    if cluster is None:
        return []
    if isinstance(cluster, pd.DataFrame):
        ways = [series for _, series in cluster.items()]
    elif isinstance(cluster, list | tuple) and 0 < len(cluster) <= 3:
        ways = list(cluster)
    else:
        ways = list(np.asarray(cluster).T) if len(shape_of(cluster)) == 2 else [cluster]
    if len(ways) > 2:
        raise InferregError("Clustering is one-way or two-way: give one or two columns.")
    return ways
