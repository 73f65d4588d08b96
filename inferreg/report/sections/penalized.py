"""The penalised models: how each was tuned, what it kept, and intervals that allow for that."""

import math
from itertools import compress

from inferreg.formatting import MISSING, count, level_text, listing
from inferreg.registry import MLE, OLS
from inferreg.report import words
from inferreg.report.blocks import Block, Bullets, Charts, Fold, Paragraph, Section
from inferreg.report.charts.tuning import tuning_charts
from inferreg.report.description import estimate_cells
from inferreg.report.messages import message
from inferreg.report.sections import coefficients
from inferreg.report.sections.coefficients import in_units, term_tables
from inferreg.report.tables import Number, Row, figure, p_value, percent, table, to_precision, whole
from inferreg.results.records import Model, Reseeding, Results, Tuning
from inferreg.results.studies import AfterSelection

_ZERO = Number("·", 0)


def _conclusion(results: Results, tuned: dict[str, Tuning]) -> str:
    kept = [
        f"{words.model_phrase(name)} keeps {words.terms_kept(results, name):,}"
        for name in tuned
        if words.model_entry(name).selects
    ]
    text = "A penalty λ shrinks the coefficients towards zero, which can lessen prediction error."
    return f"{text} Of {count(results.encoding.width, 'term')}, {listing(kept)}." if kept else text


def _with_mix(name: str, model: Model) -> str:
    """A mix has digits enough to tell it from the lasso's 1."""
    label = words.model_label(name)
    label = f"Adaptive {label.lower()}" if model.tuning and model.tuning.adaptive else label
    if "l1_ratio" not in words.model_entry(name).options:
        return label
    mix = model.l1_ratio or 0
    return f"{label} (mix {to_precision(mix, min(mix, 1 - mix))})"


def _overview(results: Results) -> Block:
    rows = [
        {
            "Model": _with_mix(name, m),
            "λ": figure(m.lam, 3),
            "Terms": whole(words.terms_kept(results, name)),
            "Effective df": to_precision(m.effective_df, 1),
            "Log-likelihood": to_precision(m.log_likelihood, 1),
            "AIC": to_precision(m.aic, 1),
            "BIC": to_precision(m.bic, 1),
        }
        for name, m in results.alike.items()
        if name != MLE
    ]
    footnote = (
        f"Choice of penalty: {'; '.join(words.tuning_rules(results))}. A penalised fit's "
        "log-likelihood is that of its shrunken coefficients, not a maximum. AIC and BIC charge "
        "for effective degrees of freedom, but not for tuning."
    )
    return table("models", "The models as tuned on all rows.", rows, footnote)


def _side_by_side(results: Results) -> list[Block]:
    models = {n: {t.term: t for t in m.terms} for n, m in results.alike.items() if n != OLS}
    terms, scale = results.encoding.shown_names, results.deviations
    sparse = [models[name] for name in models if words.model_entry(name).selects]
    titles = ["MLE" if name == MLE else words.model_label(name) for name in models]
    rows, sizes = {}, {}
    for term in terms:
        values = [m[term].estimate if term in m else None for m in models.values()]
        error = models[MLE][term].std_error if term in models.get(MLE, ()) else 0
        unit = error if error > 0 else max((abs(v) for v in values if v), default=0) / 10
        cells = (MISSING if v is None else to_precision(v, unit) if v else _ZERO for v in values)
        rows[term] = Row(dict(zip(titles, cells, strict=True)))
        size = sum(abs(m[term].estimate) for m in sparse or models.values() if term in m)
        sizes[term] = size * scale.get(term, 0)
    footnote = (
        "A dot is exactly zero: the model dropped the term. Penalised coefficients are shrunk on "
        "purpose, so they tend to understate associations."
    )
    caption = f"Coefficients side by side, {in_units(results)}."
    order = sizes, "The largest on a common scale come first."
    return term_tables(results, "side-by-side", caption, rows, footnote, order=order)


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
            at, end = (figure(tuning.condition_number[i], 3) for i in (tuning.chosen, -1))
            text += f" The condition number is {at} at the chosen penalty,"
            text += f" and {end} at the weakest."
        text = " ".join([text, *(note.message for note in tuning.notes)])
        if tuning.subsets:
            proof = "proved" if tuning.proven else "could not prove"
            text = f"The search {proof} that each size's subset is the best."
        remarks += [Paragraph(text.strip(), words.model_label(name))] if text else []
    return remarks


def _subsets(results: Results, tuning: Tuning) -> Fold:
    rows = []
    for size, terms in enumerate(tuning.subsets):
        named = "; ".join(map(results.naming.label, terms)) or "none"
        error = figure(None if tuning.cv_mse is None else tuning.cv_mse[size])
        cells = {"Size": whole(size), "Terms": named, "Held-out squared error": error}
        rows.append(Row(cells, size == tuning.chosen))
    listed = table("subsets", "Subsets of least residual sum of squares.", rows, mark="the choice.")
    return Fold("The best subset of each size", [listed])


def regularization(results: Results) -> Section | None:
    tuned = {name: model.tuning for name, model in results.models.items() if model.tuning}
    if not tuned:
        return None
    quoted = results.comparison.quoted if results.comparison else ""
    leading = min(tuned, key=lambda name: (name != quoted, words.model_entry(name).effort))
    first = tuning_charts(results, leading)
    pictures = [*first[2:], *(c for n in tuned if n != leading for c in tuning_charts(results, n))]
    pictures.sort(key=lambda chart: chart.name == "bias_variance")  # the others stand in pairs
    more: list[Block] = [Charts(pictures), Bullets(_remarks(results, tuned))]
    blocks: list[Block] = [_overview(results), Charts(first[:2]), *_side_by_side(results)]
    blocks.append(Fold("More on how each model was tuned", more))
    blocks += [_subsets(results, tuning) for tuning in tuned.values() if tuning.subsets]
    calls = [
        {"Model": words.model_label(name), "Tool": tool, "Call": call}
        for name, t in tuned.items()
        for tool, call in t.translations.items()
    ]
    footnote = (
        "X holds the model's columns. Z is X centred and, unless scaling was turned off, divided "
        "by each column's standard deviation (divisor n)."
    )
    footnote += " f holds the factors on the penalty." if words.factor_sentence(results) else ""
    caption = "Calls that give the same fit."
    translated = table("translations", caption, calls, footnote, styles={"Call": "code"})
    blocks.append(Fold("The same penalties in other tools", [translated]))
    return Section(_conclusion(results, tuned), blocks)


_STABLE = 0.6  # of half-samples


def _stability(results: Results, record: AfterSelection) -> str:
    stable = sorted((t for t in record.terms if t.frequency >= _STABLE), key=lambda t: -t.frequency)
    often = f"{percent(_STABLE)} or more of random halves of the rows"
    if not stable:
        return f"No term is selected in {often}."
    named = words.terms(results, (t.term for t in stable))
    text = f"In {often}, a strongly penalised lasso selects {named}."
    if (bound := stable[-1].false_selection_bound) < len(stable):
        most = figure(bound, 2)
        text += f" The expected number of false selections among them is at most {most}."
    return text


def _doubts(results: Results, record: AfterSelection) -> str:
    """A fault that the fit's own errors handle still counts, unless these errors do so too."""
    handled = set(words.ASSUMED) if record.exact else set()
    if record.robust and results.data.clusters:
        handled.add("serial_correlation")
    failed = [
        words.fault(item)
        for item in (results.linear.diagnostics if results.linear else ())
        if item.code in words.ASSUMED
        and not (record.robust and item.code == "unequal_variance")
        and (item.verdict == "problem" or (item.verdict == "handled" and item.code not in handled))
    ]
    text = f"The checks found {listing(failed)}, which these intervals do not allow for."
    said = [message(results, note) for note in record.notes if note not in results.notes]
    return " ".join([text, *said] if failed else said)


def _double_selection(results: Results, record: AfterSelection) -> list[Block]:
    why = (
        "A lasso can drop the columns that confound a term, and credit the term with their effect. "
        "Double selection guards against that, at the price of a wider interval. It assumes "
        f"{record.assumptions}"
    )
    caption = f"The terms of interest by double selection, {in_units(results)}."
    rows = {t.term: Row(estimate_cells(results, t)) for t in record.terms}
    return [Paragraph(why), *term_tables(results, "double-selection", caption, rows)]


def selection(results: Results) -> Section | None:
    debiased = _debiased(results, results.selection) if results.selection else None
    if not results.double_selection:
        return debiased
    rest = Fold("Every term, by the debiased lasso", debiased.blocks if debiased else [])
    return Section("", [*_double_selection(results, results.double_selection), rest])


def _debiased(results: Results, record: AfterSelection) -> Section:
    terms, level = record.terms, level_text(results.level)
    clearness = coefficients.clarity(results, terms)
    halves = any(math.isfinite(t.frequency) for t in terms)
    # Where the findings rest on other tests, a second correction here would only contradict them.
    decides = not (results.linear or record.exact or results.focus)
    footnote = "These intervals are not corrected for multiple testing."
    if decides:
        footnote = (
            "Holm's p limits the chance of any false finding, and decides the verdicts. Benjamini "
            "and Hochberg's (BH) limits their expected share."
        )
    if halves:
        footnote += " Selected is the share of half-samples that keep the term."
    rows = {}
    for t in terms:
        cells = estimate_cells(results, t)
        if decides:
            cells |= {"Adjusted p|Holm": p_value(t.p_holm), "Adjusted p|BH": p_value(t.p_bh)}
        rows[t.term] = Row(cells | {"Selected": percent(t.frequency)} if halves else cells)
    caption = f"Debiased estimates, {in_units(results)}."
    order = dict(zip(rows, clearness, strict=True)), "The most significant come first."
    listed = term_tables(results, "debiased", caption, rows, footnote, order=order)
    focus = words.in_focus(results, (t.term for t in terms))
    stated = {"Target": record.target, "Assumptions": record.assumptions}
    about = [Paragraph(words.capital(text), lead) for lead, text in stated.items()]
    conclusion = _stability(results, record) if halves else ""
    why = (
        "Refitting least squares on the terms that a lasso kept gives intervals that are too "
        "narrow, since the same rows chose the terms. The debiased lasso corrects the estimates "
        "instead."
    )
    doubts = Paragraph(_doubts(results, record), style="caution")
    blocks = [Paragraph(why), Bullets(about), doubts, *listed]
    # Else it would repeat the chart of estimates, or show the focus by the lesser method.
    if not ((record.exact and results.linear) or results.double_selection):
        clearest = [terms[i] for i in coefficients.leading(clearness)]
        chosen = list(compress(terms, focus))[:20] or clearest
        how, title = f"Bars are {level} confidence intervals.", "Debiased estimates of interest"
        if not any(focus):
            how += " They are not corrected for picking these terms."
            title = "The most significant debiased estimates"
        chart = coefficients.chart(results, "debiased", title, how, chosen, record.model)
        blocks.append(Fold("The same, as a chart", [Charts([chart])]))
    return Section(conclusion, blocks, "The debiased estimates" if results.linear else "")
