"""The chart on the first screen: the summary's own figures, and no others."""

import math
from collections.abc import Sequence

from inferreg.formatting import level_text
from inferreg.registry import MIXED, OLS
from inferreg.report import sentences, words
from inferreg.report.charts.canvas import Chart
from inferreg.report.charts.ranges import Range, range_chart
from inferreg.report.summary import listed_findings
from inferreg.results.records import Mixed, Results
from inferreg.results.statements import Finding

_MOST_ROWS, _MOST_UNCLAIMED = 8, 5
_NAME = "findings"


def _has_interval(finding: Finding) -> bool:
    return bool(finding.change) and all(map(math.isfinite, finding.figures))


def _differences(results: Results, findings: Sequence[Finding], title: str) -> Chart:
    outcome, logged = words.outcome(results), results.data.logged
    axis, scale = f"Difference in {outcome}", (lambda value: value)
    as_factors = any(sentences.is_said_as_factor(results, finding) for finding in findings)
    if logged and as_factors:
        axis, scale = f"Ratio of {outcome}", lambda value: words.unlogged(value, logged.base)
    elif logged:
        axis, scale = f"{axis}, in percent", lambda value: sentences.relative(results, value)
    ranges = []
    for finding in findings:
        estimate, low, high = map(scale, finding.figures)
        label = sentences.brief(results, finding)
        ranges.append(Range(label, estimate, low, high, OLS, finding.status != "found"))
    how = f"Bars are {level_text(results.level)} confidence intervals."
    hollow = "A hollow point is not claimed."
    return range_chart(_NAME, title, how, ranges, axis, int(as_factors), hollow, as_factors)


def _gain(results: Results, finding: Finding) -> Chart:
    assert results.comparison
    model = results.comparison.quoted
    return range_chart(
        _NAME,
        "The gain in prediction",
        f"The bar is a {level_text(results.level)} confidence interval.",
        [Range(words.model_label(model), *finding.figures, model)],
        f"Fall in the RMSE of {words.response(results)}, from that of {words.baseline(results)}",
        0,
    )


def _deviations(results: Results, mixed: Mixed) -> Chart | None:
    *own, noise = mixed.variances
    names = [
        f"{words.group_name(results, v.group)}: {words.effect_name(results, v.term)}" for v in own
    ]
    ranges = [
        Range(name, v.sd, v.conf_low, v.conf_high, MIXED, is_hollow=False)
        for name, v in zip([*names, "Noise"], [*own, noise], strict=True)
    ]
    if not all(math.isfinite(item.high) for item in ranges):
        return None
    how = f"Bars are {level_text(results.level)} confidence intervals."
    return range_chart(_NAME, "How much the groups differ", how, ranges, "Standard deviation", 0)


def findings_chart(results: Results) -> Chart | None:
    """Where nothing is claimed, it shows the statements that come nearest."""
    points = [list(filter(_has_interval, point)) for point in listed_findings(results)]
    if sum(map(len, points)) > _MOST_ROWS:  # each finding keeps a row before any has a second
        depth = max(_MOST_ROWS // sum(map(bool, points)), 1)
        points = [point[:depth] for point in points]
    if stated := [finding for point in points for finding in point]:
        return _differences(results, stated, "The findings")
    for finding in (f for f in results.findings if f.kind == "prediction" and f.status == "found"):
        return _gain(results, finding)
    tested = (f for f in words.leads(results) if f.status not in ("control", "codes"))
    if nearest := list(filter(_has_interval, tested))[:_MOST_UNCLAIMED]:
        return _differences(results, nearest, "The leading comparisons")
    return _deviations(results, results.mixed) if results.mixed else None
