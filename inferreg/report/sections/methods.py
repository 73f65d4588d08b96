"""What was done, in words fit for a paper, and how to do it again."""

from collections.abc import Collection

from inferreg.formatting import count, level_text, listing
from inferreg.report import words
from inferreg.report.blocks import Block, Bullets, Heading, Paragraph, Section
from inferreg.report.groups import mixed_methods, with_levels
from inferreg.report.messages import evidence, message
from inferreg.report.summary import cause_phrase, worst_first
from inferreg.report.tables import table
from inferreg.results.records import Results


def _testing(results: Results) -> list[str]:
    if not any(finding.p_adjusted >= 0 for finding in results.findings):
        return []
    family, said = "all terms but the controls" if results.controls else "all terms", []
    if results.focus:
        family = "the terms of interest"
        said.append(f"Our interest was in {words.terms(results, results.focus, 12)}.")
    if not any(finding.df for finding in results.findings):
        tested, record = "Debiased estimates", results.double_selection or results.selection
        if results.double_selection:
            tested = "Estimates by double selection of controls"
        errors = "robust errors and " if record and record.robust else ""
        return [*said, f"{tested} were tested with {errors}Holm's correction over {family}."]
    errors = f" and robust errors ({results.finding_errors})" if results.finding_errors else ""
    return [
        *said,
        f"Each term was tested as a whole, with Holm's correction over {family}, and described "
        f"by contrasts of average predictions, with t intervals{errors}.",
    ]


def _incomplete(results: Results) -> list[str]:
    said, rows = [], count(results.data.filled_rows, "row")
    if results.imputations:
        said.append(
            f"Missing values in {rows} were imputed {results.imputations} times, by chained "
            "equations compatible with this model, assuming that they are missing at random. The "
            "fits were pooled by Rubin's rules, with Barnard and Rubin's degrees of freedom."
        )
    elif results.data.filled_rows:
        said.append(
            f"In {rows}, a missing number was replaced by its median and marked by an indicator, "
            "or a missing label was given a level of its own."
        )
    if pooled := [results.naming.factor(f) for f in results.encoding.factors if f.pooled]:
        said.append(f"Rare levels of {listing(pooled)} were pooled.")
    return said


def _paragraph(results: Results) -> str:
    data, linear, versions = results.data, results.linear, results.provenance.versions
    dropped = listing(f"{item.rows:,} for {cause_phrase(item.cause)}" for item in data.dropped)
    labels = list(results.naming.terms.values())
    on = listing(labels, 12) if 0 < len(labels) <= 12 else count(len(labels), "predictor")
    size = count(results.encoding.width, "term")
    if results.encoding.intercept:
        size += " and an intercept"
    sentences = [
        f"We regressed {words.response(results)} on {on} ({size}), using "
        f"{count(data.rows_used, 'row')}" + (f" after excluding {dropped}." if dropped else ".")
    ]
    if data.weights:
        sentences.append(
            f"Rows were weighted by {words.name(results, data.weights)}, as inverse variances."
        )
    sentences += _incomplete(results)
    if results.absorbed:
        effects = with_levels(results, results.absorbed.levels)
        sentences.append(f"Fixed effects for {effects} were absorbed.")
    if results.mixed:
        sentences += mixed_methods(results, results.mixed)
    elif linear:
        tails = "asymptotic-normal" if results.intervals == "normal" else "Student t"
        errors = "classical standard errors"
        if linear.geometry.meat is not None:
            errors = f"robust standard errors ({linear.covariance})"
        sentences.append(
            "Coefficients were estimated by maximum likelihood under Gaussian noise, with "
            f"{errors} and {level_text(results.level)} {tails} intervals."
        )
    elif words.has_note(results, "mle_does_not_exist"):
        sentences.append("There were too few rows for the maximum-likelihood estimate to exist.")
    sentences += _testing(results)
    if tuned := [name for name, model in results.models.items() if model.tuning]:
        how = "at a fixed penalty"
        if any(model.tuning and model.tuning.folds for model in results.models.values()):
            rules = "; ".join(words.tuning_rules(results))
            how = f"choosing the penalty by cross-validation ({rules})"
        verb = "also fitted" if linear else "fitted"
        sentences.append(f"We {verb} {listing(map(words.model_phrase, tuned))}, {how}.")
        sentences += filter(None, [words.factor_sentence(results)])
    if results.comparison:
        method = results.comparison.method
        sentences.append(
            f"Models were compared by paired differences in squared error, using {method}."
        )
    if found := results.candidates:
        others = [score.model for score in found.comparison.scores[2:]]
        sentences.append(f"The formula was compared in the same way with {listing(others, 12)}.")
    if results.selection:
        sentences.append("Intervals after selection came from the debiased lasso.")
    agreed = all(check.status != "disagrees" for check in results.checks)
    sentences.append(
        f"The analysis used inferreg {versions.get('inferreg', '')}; a cross-check against "
        "statsmodels "
        f"{versions.get('statsmodels', '')} {'passed' if agreed else 'did not pass'}."
    )
    return " ".join(sentences)


def _formulas(results: Results) -> list[Block]:
    variance, squares, weights = "σ²", "residual sum of squares", ""
    if results.data.weights:
        variance, squares, weights = "σ² / w", f"weighted {squares}", " + ½ Σ log w"
    if results.mixed:
        text = (
            "The response is a linear function of the terms X, plus the effects b of each row's "
            f"groups, plus independent Gaussian noise of variance {variance}. The effects are "
            "Gaussian too, and independent between levels and groupings."
        )
        how = (
            "G and σ maximise the likelihood; for REML, that of the residuals from the terms. The "
            "coefficients are then those of generalised least squares."
        )
        formula = Paragraph("y = Xβ + Zb + ε,  b ~ N(0, G)", style="formula")
        return [Paragraph(text), formula, Paragraph(how)]
    effects = ", plus an effect for each of its groups," if results.absorbed else ""
    blocks: list[Block] = [
        Paragraph(
            f"The response is a linear function of the terms{effects} plus independent Gaussian "
            f"noise of variance {variance}. With RSS the {squares} over n rows, the "
            "log-likelihood is"
        ),
        Paragraph(f"ℓ(β, σ) = −(n / 2) log(2πσ²) − RSS(β) / (2σ²){weights}", style="formula"),
        Paragraph(
            "Its maximum is at the least-squares coefficients, with σ² = RSS / n. The classical "
            "covariance is the inverse of the Fisher information."
        ),
    ]
    penalized = [
        words.model_entry(n) for n, model in results.models.items() if model.lam is not None
    ]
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
        blocks += [
            Paragraph(
                "The group lasso, with X a group's centred columns and r their rank, minimises"
            ),
            Paragraph(
                "RSS(β) / (2n) + λ Σ √r ‖Xβ‖₂ / √n,  summed over the groups", style="formula"
            ),
        ]
    return blocks


def methods(results: Results) -> Section:
    made, data = results.provenance, results.data
    facts = [
        ("Seed", str(made.seed)),
        ("Folds", made.folds),
        ("Versions", ", ".join(f"{name} {version}" for name, version in made.versions.items())),
        (f"SHA-256 of the {data.hashed}", data.sha256),
    ]
    return Section(
        "This paragraph describes the analysis, and can be pasted into a paper.",
        [
            Paragraph(_paragraph(results), style="quote"),
            Heading("The model"),
            *_formulas(results),
            Heading("To make this report again"),
            Paragraph(made.command, style="command"),
            table(
                "provenance", "How it was made.", ["Item", "Value"], facts, styles=("text", "code")
            ),
        ],
    )


def notes(results: Results, anchors: Collection[str]) -> Section:
    """`anchors` are the ids that the other sections have."""
    cautions = worst_first(results)
    others = [note for note in results.notes if note.severity != "caution"]
    items = [
        Paragraph(message(results, note), lead, evidence=evidence(results, note, anchors))
        for lead, own in (("Caution", cautions), ("", others))
        for note in own
    ]
    counted = f"{count(len(cautions), 'caution')} and {count(len(others), 'note')}"
    conclusion = f"The analysis raised {counted}.".replace(" 0 ", " no ")
    if len(cautions) > 1:
        conclusion += " The most serious come first."
    return Section(conclusion, [Bullets(items)])
