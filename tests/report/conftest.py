import pytest

import inferreg as ir
from inferreg.report.charts.canvas import Chart


@pytest.fixture
def blank_charts(monkeypatch):
    """For tests of words and tables. Each chart is built, but not written, which is slower."""

    def blank(chart, format):
        chart.figure()
        return b"<svg></svg>"

    monkeypatch.setattr(Chart, "file", blank)


@pytest.fixture(scope="session")
def riboflavin(reference):
    path = reference / "data" / "riboflavin.csv"
    return ir.analyze("y ~ .", path, models="lasso", sections="data,estimates,comparison")
