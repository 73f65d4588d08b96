"""The penalised models: how each was tuned, and what it kept."""

from inferreg.catalogue import ON_TUNING
from inferreg.formatting import MISSING, count, listing
from inferreg.registry import MLE, OLS
from inferreg.report import words
from inferreg.report.blocks import Block, Bullets, Charts, Fold, Heading, Paragraph, Section
from inferreg.report.charts.tuning import tuning_charts
from inferreg.report.messages import message
from inferreg.report.numbers import Number, figure, to_precision, whole
from inferreg.report.sections.coefficients import in_units
from inferreg.report.tables import Table, table
from inferreg.report.term_tables import TermTable
from inferreg.results.records import Model, Reseeding, Results, Tuning

_ZERO = Number("·", 0)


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
            whole(_kept(results, m)),
            *(to_precision(v, 1) for v in (m.effective_df, m.log_likelihood, m.aic, m.bic)),
        ]
        for name, m in results.models.items()
        if name != MLE
    ]
    chosen = "; ".join(words.tuning_rules(results))
    return table(
        "models",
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
        return [MISSING if v is None else to_precision(v, unit) if v else _ZERO for v in values]

    return TermTable(
        "side-by-side",
        f"Coefficients side by side, {in_units(results)}.",
        ["MLE" if name == MLE else words.model_label(name) for name in models],
        {term: row(term) for term in terms},
        "A dot is exactly zero: the model dropped the term. Penalised coefficients are shrunk on "
        "purpose, so they tend to understate associations.",
        priority=dict(zip(terms, sizes, strict=True)),
        order="The largest on a common scale come first.",
    ).blocks(results)


def _reseeding(results: Results, seeds: Reseeding, selects: bool) -> str:
    low, high = figure(seeds.lam_low, 2), figure(seeds.lam_high, 2)
    text = f"Over {seeds.seeds} different sets of folds, λ "
    text += f"stayed at {low}." if low == high else f"ran from {low} to {high}."
    if selects and seeds.sometimes:
        always, others = count(seeds.always, "term"), words.terms(results, seeds.sometimes, 5)
        return f"{text} It always kept {always}; {others} came and went."
    return f"{text} The selection never changed." if selects else text


def _remarks(results: Results, tuned: dict[str, Tuning]) -> list[Paragraph]:
    remarks = []
    for name, tuning in tuned.items():
        text = ""
        if seeds := tuning.reseeding:
            text = _reseeding(results, seeds, words.model_entry(name).selects)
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
    notes = (note for note in results.notes if note.code in ON_TUNING)
    return remarks + [Paragraph(message(results, note)) for note in notes]


def _subsets(results: Results, tuning: Tuning) -> Fold:
    errors = [None] * len(tuning.subsets) if tuning.cv_mse is None else tuning.cv_mse.tolist()
    rows = [
        (whole(size), "; ".join(map(results.naming.label, terms)) or "none", figure(error))
        for size, (terms, error) in enumerate(zip(tuning.subsets, errors, strict=True))
    ]
    listed = table(
        "subsets",
        "Subsets of least residual sum of squares.",
        ["Size", "Terms", "Held-out squared error"],
        rows,
        styles=("number", "name"),
        marked=[tuning.chosen],
        mark="the choice.",
    )
    return Fold("The best subset of each size", [listed])


def regularization(results: Results) -> Section:
    tuned = {name: model.tuning for name, model in results.models.items() if model.tuning}
    if not tuned:
        return Section("No penalised model was fitted.")
    pictures = [chart for name in tuned for chart in tuning_charts(results, name)]
    pictures.sort(key=lambda chart: chart.name == "bias_variance")  # the others stand in pairs
    blocks: list[Block] = [_overview(results), *_side_by_side(results)]
    remarks = _remarks(results, tuned)
    if pictures or remarks:
        blocks += [Heading("How the penalties were chosen"), Charts(pictures), Bullets(remarks)]
    blocks += [_subsets(results, tuning) for tuning in tuned.values() if tuning.subsets]
    calls = [
        (words.model_label(name), tool, call)
        for name, t in tuned.items()
        for tool, call in t.translations.items()
    ]
    if calls:
        translated = table(
            "translations",
            "Calls that give the same fit.",
            ["Model", "Tool", "Call"],
            calls,
            styles=("text", "text", "code"),
            footnote="X holds the model's columns. Z is X centred and, unless scaling was turned "
            "off, divided by each column's standard deviation (divisor n)."
            + (" f holds the factors on the penalty." if words.factor_sentence(results) else ""),
        )
        blocks.append(Fold("The same penalties in other tools", [translated]))
    return Section(_conclusion(results, tuned), blocks)
