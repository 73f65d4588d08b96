"""The penalised models: how each was tuned, and what it kept."""

from collections.abc import Sequence

from inferreg.catalogue import ON_TUNING
from inferreg.formatting import MISSING, count, figure, listing, to_precision
from inferreg.registry import MLE, OLS
from inferreg.report import words
from inferreg.report.blocks import (
    Block,
    Bullets,
    Charts,
    Fold,
    Heading,
    Paragraph,
    Section,
    Table,
    long_table,
    table,
)
from inferreg.report.charts import tuning as charts
from inferreg.report.charts.canvas import Chart
from inferreg.results.records import Model, Reseeding, Results, Tuning


def _kept(results: Results, model: Model) -> int:
    return sum(term.estimate != 0 for term in model.terms[results.encoding.intercept :])


def _conclusion(results: Results, tuned: dict[str, Tuning]) -> str:
    width = results.encoding.width
    kept = [
        f"{words.model_phrase(name)} keeps {_kept(results, results.models[name]):,}"
        for name in tuned
        if words.model_entry(name).selects
    ]
    text = f"Of {count(width, 'term')}, {listing(kept)}. " if kept else ""
    for name in (name for name in tuned if not words.model_entry(name).selects):
        free = results.absorbed.rank if results.absorbed else results.encoding.intercept
        worth = figure(max(results.models[name].effective_df - free, 0), 3)
        label = words.model_label(name)
        text += f"{label} drops none, and shrinks them to the worth of {worth} free terms. "
    return text.strip()


def _with_mix(name: str, model: Model) -> str:
    """A mix has digits enough to tell it from the lasso's 1."""
    label = words.model_label(name)
    label = f"Adaptive {label.lower()}" if model.tuning and model.tuning.adaptive else label
    if "l1_ratio" not in words.model_entry(name).options:
        return label
    mix = model.l1_ratio or 0
    return f"{label} (mix {to_precision(mix, min(mix, 1 - mix))})"


def _overview(results: Results) -> Table:
    rows = [
        [
            _with_mix(name, m),
            figure(m.lam, 3),
            f"{_kept(results, m):,}",
            *(to_precision(v, 1) for v in (m.effective_df, m.log_likelihood, m.aic, m.bic)),
        ]
        for name, m in results.models.items()
        if name != MLE
    ]
    chosen = "; ".join(words.tuning_rules(results))
    return table(
        "The models as tuned on all rows.",
        ["Model", "λ", "Terms", "Effective df", "Log-likelihood", "AIC", "BIC"],
        rows,
        styles=("text",),
        footnote=f"Choice of penalty: {chosen}. A penalised fit's log-likelihood is that of its "
        "shrunken "
        "coefficients, not a maximum. AIC and BIC charge for effective degrees of freedom, but not "
        "for tuning.",
    )


def _side_by_side(results: Results) -> list[Block]:
    models = {
        name: {t.term: t for t in m.terms} for name, m in results.models.items() if name != OLS
    }
    terms, scale = results.encoding.coefficient_names, results.deviations
    sparse = [models[name] for name in models if words.model_entry(name).selects]
    sizes = [
        sum(abs(m[term].estimate) for m in sparse or models.values() if term in m)
        * scale.get(term, 0)
        for term in terms
    ]

    def row(term: str) -> list[str]:
        values = [m[term].estimate if term in m else None for m in models.values()]
        largest = max((abs(v) for v in values if v), default=0)
        error = models[MLE][term].std_error if term in models.get(MLE, ()) else largest / 10
        unit = error if error > 0 else largest / 10
        return [
            term,
            *(MISSING if v is None else to_precision(v, unit) if v else "·" for v in values),
        ]

    def make(at: Sequence[int]) -> Table:
        return table(
            "Coefficients side by side, in the data's units.",
            ["Term", *("MLE" if name == MLE else words.model_label(name) for name in models)],
            [row(terms[i]) for i in at],
            footnote="A dot is exactly zero: the model dropped the term. Penalised coefficients "
            "are shrunk on purpose, so they tend to understate associations.",
        )

    return long_table(
        make, sizes, "largest on a common scale first", words.in_focus(results, terms)
    )


def _charts(results: Results, name: str, tuning: Tuning) -> list[Chart]:
    found = []
    if len(tuning.grid) > 1 and (tuning.subsets or (tuning.grid > 0).sum() > 1):
        if tuning.cv_mse is not None and tuning.cv_std_error is not None:
            found.append(charts.validation_chart(name, tuning, tuning.cv_mse, tuning.cv_std_error))
        if tuning.paths:
            found.append(charts.path_chart(name, tuning))
    return found + charts.trace_charts(name, results.models[name])


def _reseeding(seeds: Reseeding, selects: bool) -> str:
    low, high = figure(seeds.lam_low, 2), figure(seeds.lam_high, 2)
    text = f"Over {seeds.seeds} different sets of folds, λ "
    text += f"stayed at {low}." if low == high else f"ran from {low} to {high}."
    if selects and seeds.sometimes:
        always = count(seeds.always, "term")
        return f"{text} It always kept {always}; {listing(seeds.sometimes, 5)} came and went."
    return f"{text} The selection never changed." if selects else text


def _remarks(results: Results, tuned: dict[str, Tuning]) -> list[Paragraph]:
    remarks = []
    for name, tuning in tuned.items():
        text = ""
        if seeds := tuning.reseeding:
            text = _reseeding(seeds, words.model_entry(name).selects)
        if tuning.condition_number is not None:
            at, last = (figure(tuning.condition_number[i], 3) for i in (tuning.chosen, -1))
            text += (
                f" The condition number is {at} at the chosen penalty, and {last} at the weakest."
            )
        text = " ".join([text, *(note.message for note in tuning.notes)])
        if tuning.subsets:
            proof = "proved" if tuning.proven else "could not prove"
            text = f"The search {proof} that each size's subset is the best."
        remarks += [Paragraph(text.strip(), words.model_label(name))] if text else []
    remarks += [Paragraph(text)] if (text := words.factor_sentence(results)) else []
    return remarks + [Paragraph(note.message) for note in results.notes if note.code in ON_TUNING]


def _subsets(tuning: Tuning) -> Fold:
    errors = [None] * len(tuning.subsets) if tuning.cv_mse is None else tuning.cv_mse.tolist()
    rows = [
        (str(size), ", ".join(terms) or "none", figure(error))
        for size, (terms, error) in enumerate(zip(tuning.subsets, errors, strict=True))
    ]
    listed = table(
        "Subsets of least residual sum of squares; ▸ marks the choice.",
        ["Size", "Terms", "Held-out squared error"],
        rows,
        styles=("text", "name"),
        marked=[tuning.chosen],
    )
    return Fold("The best subset of each size", [listed])


def regularization(results: Results) -> Section:
    tuned = {name: model.tuning for name, model in results.models.items() if model.tuning}
    if not tuned:
        return Section("No penalised model was fitted.")
    pictures = [chart for name, tuning in tuned.items() for chart in _charts(results, name, tuning)]
    for name, t in tuned.items():
        shrinks = not words.model_entry(name).selects and (t.grid > 0).sum() > 1
        if shrinks and t.variance is not None and t.squared_bias is not None:
            pictures.append(charts.bias_variance_chart(name, t, t.variance, t.squared_bias))
    blocks: list[Block] = [_overview(results), *_side_by_side(results)]
    remarks = _remarks(results, tuned)
    if pictures or remarks:
        blocks += [Heading("How the penalties were chosen"), Charts(pictures), Bullets(remarks)]
    blocks += [_subsets(tuning) for tuning in tuned.values() if tuning.subsets]
    calls = [
        (words.model_label(name), tool, call)
        for name, t in tuned.items()
        for tool, call in t.translations.items()
    ]
    if calls:
        translated = table(
            "Calls that give the same fit.",
            ["Model", "Tool", "Call"],
            calls,
            styles=("text", "text", "code"),
            footnote="X holds the model's columns. Z is X centred and, unless scaling was turned "
            "off, divided by each column's standard deviation (divisor n)."
            + (" f holds the fit's penalty_factor." if words.factor_sentence(results) else ""),
        )
        blocks.append(Fold("The same penalties in other tools", [translated]))
    return Section(_conclusion(results, tuned), blocks)
