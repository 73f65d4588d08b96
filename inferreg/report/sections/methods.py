"""What was done to get the stated result, in words fit for a paper; and how to do it again."""

import re
from importlib.resources import files

from inferreg.catalogue import OF_DESIGN
from inferreg.formatting import count, level_text, listing
from inferreg.options.declared import INDICATOR
from inferreg.registry import LOG_RESPONSE, PREDICT
from inferreg.report import words
from inferreg.report.blocks import Block, Bullets, Fold, Paragraph, Section
from inferreg.report.description import described
from inferreg.report.messages import message_of
from inferreg.report.rows import cause_phrase
from inferreg.report.summary import listed_findings
from inferreg.report.tables import table
from inferreg.results.records import Results

_MOST_NAMED = 12  # terms
_WORKS = (files(__package__) / "references.txt").read_text(encoding="utf-8").splitlines()
REFERENCES = dict(line.split(" | ") for line in _WORKS)  # by the citation that a paragraph has
_CURVES = {"ns": "a natural cubic spline", "cr": "a natural cubic spline", "bs": "a B-spline"}
_CURVES |= dict.fromkeys(("powers", "orthonormal"), "a polynomial")
_PLAIN = {
    "classical": "classical, assuming independent errors of equal variance",
    "model-based": "model-based",
    "Kenward-Roger": "model-based, with the small-sample adjustment (Kenward and Roger 1997)",
}
_BY_DESIGN = "design-based, by Taylor linearisation (Binder 1983)"


def _regressed(results: Results) -> str:
    data, encoding, known = results.data, results.encoding, results.naming.coefficients
    focus = {column for name in results.focus_terms for column in known[name].columns}
    kept = {known[name].term: known[name].columns for name in words.estimated(results)}
    on = [results.naming.terms[t] for t, columns in kept.items() if not focus or columns <= focus]
    others = [results.naming.terms[t] for t, columns in kept.items() if focus and columns - focus]

    def named(terms: list[str], noun: str) -> str:
        return listing(terms, _MOST_NAMED) if len(terms) <= _MOST_NAMED else count(len(terms), noun)

    predictors = named(on, "predictor") or "an intercept alone"
    said = f"We regressed {words.response(results)} on {predictors}"
    among = "a selection of " if results.double_selection else ""
    said += f", adjusted for {among}{named(others, 'covariate')}" if others else ""
    said += ", with no intercept" if not (results.encoding.intercept or results.groups) else ""
    lost = (item for item in data.dropped if item.cause != "excluded")
    dropped = listing(f"{item.rows:,} for {cause_phrase(item.cause)}" for item in lost)
    said += f", in {count(data.rows_used, 'observation')}"
    said += "".join(f" with {[*i.by_column][0]}" for i in data.dropped if i.cause == "excluded")
    said += f", after excluding {dropped}." if dropped else "."
    for factor in (factor for factor in encoding.factors if factor.node.op in _CURVES):
        curve = f"{_CURVES[factor.node.op]} with {count(factor.width(False), 'degree')} of freedom"
        said += f" We modelled {results.naming.factor(factor)} by {curve}."
    if data.counts:
        said += f" Each row counted as often as its frequency, {words.name(results, data.counts)}."
    return said


def _errors(results: Results, label: str) -> str:
    """From the label of a robust covariance."""
    kind, _, rest = label.partition(", ")
    small = "Bell and McCaffrey 2002"
    if kind.startswith("HC"):
        source = "White 1980" if kind == "HC0" else "MacKinnon and White 1985"
        degrees = f", with effective degrees of freedom ({small})" if kind[3:] else ""
        return f"heteroskedasticity-robust ({kind[:3]}; {source}){degrees}"
    if not kind.startswith("CR"):
        name, _, lags = label.removesuffix(")").partition(" (HAC, ")
        source = "Driscoll and Kraay 1998" if name.startswith("Driscoll") else "Newey and West 1987"
        return f"robust to autocorrelation ({name}, {lags}; {source})"
    ways = re.findall(r"(?:by|and) (.+?) \(([\d,]+)\)", rest)
    sources = [small if kind == "CR2" else "Liang and Zeger 1986"]
    sources += ["Cameron et al. 2011"] if ways[1:] else [] if ways else ["Bester et al. 2011"]
    by = listing(f"{words.group_name(results, way)} ({n} clusters)" for way, n in ways)
    degrees = " and its degrees of freedom" if kind == "CR2" else ""
    how = f"clustered by {by}" if by else rest
    return f"{how}, using the {kind} estimator{degrees} ({'; '.join(sources)})"


def _inference(results: Results) -> list[str]:
    fit, level = described(results), level_text(results.level)
    label, tails = results.finding_errors or fit.linear.covariance, "the t distribution"
    if label in _PLAIN or results.structure.survey:
        label, tails = _PLAIN.get(label, _BY_DESIGN), f"{tails} with {fit.degrees()}"
    else:
        label = _errors(results, label)
    leads = (f for f in words.leads(results) if f.focus and f.status == "untestable")
    untested = [words.subject(results, finding) for finding in leads]
    if results.intervals == "normal":
        tails = "the normal distribution"
    return [
        *fit.fitted(),
        message_of(results, "formula_amended"),
        f"Standard errors were {label}.",
        message_of(results, "errors_chosen"),
        f"The {level} confidence intervals and two-sided p-values used {tails}.",
        f"No valid one exists for {listing(untested)}, so none is given." if untested else "",
    ]


def _selected(results: Results) -> list[str]:
    """Where the findings do not come from the unpenalised fit."""
    if not (record := results.double_selection or results.selection):
        return []
    errors = "robust standard errors and " if record.robust else ""
    level = f"{'' if record.exact else 'approximate '}{level_text(results.level)}"
    how = f"{errors}{level} confidence intervals"
    if results.double_selection:
        return [
            "Covariates were chosen by double selection (Belloni et al. 2014) with the lasso "
            f"(Tibshirani 1996), and the model was then fitted by least squares, with {how}."
        ]
    return [
        f"Coefficients were estimated by the debiased lasso (Zhang and Zhang 2014), with {how}.",
        "Some were estimated by double selection instead (Belloni et al. 2014), as other "
        "predictors confound them." * words.has_note(results, "double_selection_used"),
    ]


def _testing(results: Results) -> list[str]:
    stated = [finding for point in listed_findings(results) for finding in point]
    tested = [f for f in words.leads(results) if f.p_adjusted >= 0 and not f.given]
    said, encoding = [], results.encoding
    crossed = {name for t in encoding.terms if t.factors[1:] for name in encoding.columns_of(t)}
    averages = (f for f in stated if f.change and f.kind == "difference" and not f.given)
    if results.linear and any(crossed.intersection(f.columns) for f in averages):
        said.append("Since terms interact, the stated effects are average marginal effects.")
    how = {
        "Tukey": "Pairwise comparisons were adjusted by the Tukey–Kramer method (Kramer 1956).",
        "Dunnett": "Comparisons with the control were adjusted for their number (Dunnett 1955).",
        "Scheffé": "Comparisons picked from the data were adjusted for that (Scheffé 1953).",
    }
    said += [how[name] for name in words.adjustments(stated)]
    if tested[1:]:
        family = "all terms but the covariates" if results.controls else "all terms"
        family = "the terms of interest" if results.focus else family
        said.append(f"Significance was judged with a correction for testing {family} (Holm 1979).")
    return said


def _prediction(results: Results) -> list[str]:
    said, comparison = [], results.comparison
    tuned = [name for name, model in results.models.items() if model.tuning]
    if tuned and (comparison or "regularization" in results.sections):
        how = "at a fixed penalty"
        if any(model.tuning and model.tuning.folds for model in results.models.values()):
            rules = "; ".join(words.tuning_rules(results))
            how = f"tuned by cross-validation ({rules}; Stone 1974)"
        cited = (f"{words.model_phrase(n)} ({words.model_entry(n).citation})" for n in tuned)
        said += [f"For prediction, we fitted {listing(cited).replace(' ()', '')}, {how}."]
        said.append(words.factor_sentence(results))
    if own := {name: model.own for name, model in results.models.items() if model.own}:
        how = ", with penalised splines whose smoothness REML chose in each fold (Wood 2011)"
        how *= any(design.encoding.smooths for design in own.values())
        said.append(f"We also fitted {listing(map(words.model_phrase, own))}{how}.")
    if LOG_RESPONSE in own:
        said.append("Predictions of the log were retransformed by smearing (Duan 1983).")
    paired = "by paired differences in squared error, using"
    if comparison:
        said.append(f"Models were compared {paired} {comparison.method}.")
    if found := results.candidates:
        others = [score.model for score in found.comparison.scores[2:]]
        how = "in the same way" if comparison else f"{paired} {found.comparison.method},"
        said.append(f"The formula was compared {how} with {listing(others, 12)}.")
    return said


def _incomplete(results: Results) -> list[str]:
    said, rows = [], count(results.data.filled_rows, "observation")
    if results.data.filled_rows and results.data.missing == INDICATOR:
        said.append(
            f"In {rows}, a missing number was replaced by its median and marked by an indicator, "
            "or a missing label was given a level of its own."
        )
    if pooled := [results.naming.factor(f) for f in results.encoding.factors if f.pooled]:
        said.append(f"Rare levels of {listing(pooled)} were pooled.")
    return said


def _paragraph(results: Results) -> str:
    said = [_regressed(results), *_incomplete(results)]
    estimated = _inference(results) if results.linear else _selected(results)
    estimated += _testing(results)
    if results.data.is_binary:
        estimated.append("The outcome is 0 or 1, so this is a linear probability model.")
    estimated.append(message_of(results, *OF_DESIGN))
    if results.purpose == PREDICT and not results.focus:
        estimated = described(results).fitted() if results.linear else []
        estimated.append(message_of(results, "formula_amended"))
    said += [*estimated, *_prediction(results)]
    said.append(f"The analysis used inferreg {results.provenance.versions.get('inferreg', '')}.")
    return " ".join(filter(None, said))


def _formulas(results: Results) -> list[Block]:
    blocks = described(results).formulas("σ² / w" if results.data.weights else "σ²")
    penalized = [words.model_entry(n) for n, m in results.models.items() if m.lam is not None]
    if any(not entry.needs_groups for entry in penalized):
        blocks += [
            Paragraph("Ridge (α = 0), the lasso (α = 1) and the elastic net minimise"),
            Paragraph("RSS(β) / (2n) + λ [ α ‖β‖₁ + (1 − α) ‖β‖₂² / 2 ]", style="formula"),
            Paragraph(
                "The intercept is not penalised. Unless scaling was turned off, β is on columns of "
                "unit standard deviation, scaled again within each training fold."
            ),
        ]
    if any(entry.needs_groups for entry in penalized):
        text = "The group lasso, with X a group's centred columns and r their rank, minimises"
        objective = "RSS(β) / (2n) + λ Σ √r ‖Xβ‖₂ / √n,  summed over the groups"
        blocks += [Paragraph(text), Paragraph(objective, style="formula")]
    return blocks


def methods(results: Results) -> Section:
    made, data = results.provenance, results.data
    facts = [
        ("Seed", str(made.seed)),
        *([("Folds", made.folds)] if results.comparison or results.candidates else []),
        ("Versions", ", ".join(f"{name} {version}" for name, version in made.versions.items())),
        (f"SHA-256 of the {data.hashed}", data.sha256),
    ]
    rows = [{"Item": item, "Value": value} for item, value in facts]
    text = _paragraph(results)
    cited = [Paragraph(work) for key, work in REFERENCES.items() if re.search(f"[(;] ?{key}", text)]
    provenance = table("provenance", "How it was made.", rows, styles={"Value": "code"})
    again = [*_formulas(results), Paragraph(made.command, style="command"), provenance]
    references = Fold("References", [Bullets(cited, "references")], printed=True)
    technical = Fold("The model's formulas, and how to make this report again", again)
    return Section("", [Paragraph(text), references, technical])
