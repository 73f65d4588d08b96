"""Whether the parts of a file agree. Each may be valid alone, and together give a wrong number."""

import math

import numpy as np

from inferreg.arrays import Array
from inferreg.registry import GLS, MEAN, MIXED, MLE, OLS, UNPENALIZED
from inferreg.results.records import Linear, Logged, Model, Results


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _is_whole(values: Array, *shape: int) -> bool:
    """An empty array loses its shape in JSON."""
    fits = values.shape == shape or values.size == 0 == math.prod(shape)
    return fits and bool(np.isfinite(values).all())


def check_agreement(results: Results) -> None:
    data, models, names = results.data, results.models, list(results.encoding.names)
    require(models, "it holds no model")
    require(0 < results.level < 1, "its level is not between 0 and 1")
    require(results.intervals in ("normal", "t"), "its intervals are neither normal nor t")
    left_out = sum(dropped.rows for dropped in data.dropped)
    require(0 < data.rows_used == data.rows_read - left_out, "its counts of rows do not add up")
    require(_is_whole(data.deviations, len(names)), "its deviations are not those of the terms")
    require(data.logged == Logged.of(results.encoding.response.node), "its response is unclear")
    tested = {results.linear.model} if results.linear else set()
    paired = tested | ({MLE} if OLS in tested and not results.structure.survey else set())
    is_whole = paired == set(models) & (UNPENALIZED | tested)
    require(is_whole, "part of its least-squares fit is missing")
    for name, model in models.items():
        _check_model(results.of_model(name), name, model)
    if results.linear:
        _check_linear(results, results.linear)
    _check_groups(results)
    if usual := results.usual_prediction:
        require(usual.model in models, "the model that it predicts with is not among its own")
        is_calibrated = not usual.kind or models[usual.model].conformal
        require(is_calibrated, "the conformal scores that it predicts with are missing")
    if comparison := results.comparison:
        scored = {score.model for score in comparison.scores}
        named = {MEAN, comparison.best, comparison.recommended, comparison.quoted, *comparison.tied}
        require(named <= scored <= {MEAN, *models}, "its comparison is not of its models")
    for factor in results.encoding.factors:
        counts = factor.counts
        has_counts = len(counts) in (0, len(factor.levels)) and all(n > 0 for n in counts)
        require(has_counts, f"the counts of '{factor.label}' are not those of its levels")
    for term in results.encoding.terms:
        coded = {i for product in term.products for i in product.factors}
        is_whole = bool(term.factors) and coded <= set(term.factors) and min(term.factors) >= 0
        require(is_whole, f"the factors of '{term.label}' are not those of its columns")
    require(set(results.focus_terms) <= set(names), "its focus is not among its terms")
    if selection := results.selection:
        same = [term.term for term in selection.terms] == names
        require(same and selection.model in models, "its debiased terms are not the formula's")
    if double := results.double_selection:
        known = {term.term for term in double.terms} <= set(names)
        require(known, "its terms by double selection are not the formula's")


def _check_model(results: Results, name: str, model: Model) -> None:
    aliased = set(results.linear.aliased if results.linear and not model.tuning else ())
    if model.own:
        aliased = set(results.encoding.names) - {term.term for term in model.terms}
    expected = [term for term in results.encoding.shown_names if term not in aliased]
    found = [term.term if math.isfinite(term.estimate) else None for term in model.terms]
    require(found == expected, f"the terms of '{name}' are not those of the formula, in order")
    if results.data.logged and results.usual_prediction and model.conformal:
        require(model.smearing > 0, f"the smearing factor of '{name}' is missing")
    if tuning := model.tuning:
        require(0 <= tuning.chosen < len(tuning.grid), f"the choice of '{name}' is not on its grid")
        on_grid = model.lam in (None, tuning.grid[tuning.chosen])
        require(on_grid, f"the lambda of '{name}' is not the one chosen")
    for member in model.conformal.members if model.conformal else ():
        require(
            _is_whole(member.coef, results.encoding.width + 1)
            and member.scores.shape == member.scaled_scores.shape
            and np.all(np.diff(member.scores, prepend=0) >= 0)
            and np.all(np.diff(member.scaled_scores, prepend=0) >= 0)
            and np.isfinite([member.noise.base, member.noise.floor, *member.noise.slopes]).all(),
            f"the conformal scores of '{name}' are incomplete or out of order",
        )


def _check_linear(results: Results, linear: Linear) -> None:
    model, n, structure = results.tested, results.data.rows_used, results.structure
    rank = len(model.terms)
    df = n - rank - (structure.absorbed.rank if structure.absorbed else 0)
    df = round(n - model.effective_df) if structure.smooths else df
    require((linear.rank, linear.df_resid) == (rank, df), "its rank is not that of its terms")
    require(model.sigma >= 0, "a sigma is missing")
    require(model.sigma or not any(t.std_error > 0 for t in model.terms), "its sigma is zero")
    if mle := results.models.get(MLE):
        same = [term.estimate for term in mle.terms] == [term.estimate for term in model.terms]
        require(same, "the estimates of 'mle' and 'ols' differ")
        # Without the absorbed effects, as now; or with them, as in version 1.
        sums = (mle.sigma**2 * rows for rows in (df + rank, n))
        one_rss = any(math.isclose(rss, model.sigma**2 * df, rel_tol=2e-6) for rss in sums)
        require(one_rss, "a sigma is missing, or those of 'mle' and 'ols' disagree")
    slopes = model.terms[results.encoding.intercept :]
    within = not any(model.prediction_df > term.df * (1 + 1e-6) for term in slopes)
    is_classical = linear.covariance in ("classical", "model-based")
    is_exact = is_classical and not structure.imputation and linear.model == OLS
    exact_df = not is_exact or model.prediction_df == df
    require(within and exact_df, "its degrees of freedom are not those of its terms")
    if pooled := structure.imputation:
        require(len(pooled.missing_information) == rank, "its missing information is incomplete")
    _check_geometry(results, linear, is_classical)


def _check_groups(results: Results) -> None:
    random, groups, width = results.structure.random, results.groups, results.encoding.width
    record = results.structure.absorbed or random
    is_whole = (record is None) == (groups is None)
    if random or results.structure.noise:
        is_whole &= not {MIXED, GLS}.isdisjoint(results.models)
    is_whole &= bool(results.forecast) == bool(results.structure.noise)
    require(is_whole, "part of its group effects is missing")
    if not (record and groups):
        return
    require({t.name for t in groups.tables} == set(record.levels), "its groups are not its model's")
    require(_is_whole(groups.centre, width + 1), "its group effects are not those of its terms")
    for table in groups.tables:
        levels, q = record.levels[table.name], len(table.columns)
        require(
            all(len(labels) == levels for labels in table.labels)
            and _is_whole(table.taken, levels, q, width + 2)
            and _is_whole(table.variance, levels, q, q)
            and _is_whole(table.shared, levels, q, groups.tables[0].shared.shape[2])
            and (table.null is None or _is_whole(table.null, levels))
            and (table.prior is None) == (random is None),
            f"the effects of '{table.name}' are incomplete",
        )
    if random:
        sigmas = results.tested.sigma, random.variances[-1].sd
        require(math.isclose(*sigmas), "its two sigmas disagree")


def _check_geometry(results: Results, linear: Linear, is_classical: bool) -> None:
    model, geometry = results.tested, linear.geometry
    rank, width = len(model.terms), results.encoding.width + 1
    require(
        _is_whole(geometry.shift, width - 1)
        and math.isfinite(geometry.at_shift)
        and _is_whole(geometry.basis, width, rank)
        and _is_whole(geometry.relations, len(linear.aliased), width)
        and _is_whole(geometry.spreads, width)
        and (geometry.meat is None or _is_whole(geometry.meat, rank, rank))
        and (geometry.meat is None) == is_classical,
        "its geometry is not that of its terms and covariance",
    )
    if results.structure.absorbed:  # its effects hold the intercept
        return
    estimates = {term.term: term.estimate for term in model.terms}
    coef = np.array([estimates.get(name, 0) for name in ("Intercept", *results.encoding.names)])
    row = np.r_[1, geometry.shift]
    size = np.abs(coef) @ (np.abs(row) + geometry.spreads) + abs(results.data.response_median)
    centred = abs(coef @ row - geometry.at_shift) <= 1e-6 * (size + model.sigma)
    require(centred, "its geometry is not that of its estimates")
