"""A 0/1 treatment that a panel's units take up at different times, and Sun and Abraham's design.

Sun and Abraham (2021), "Estimating dynamic treatment effects in event studies with heterogeneous
treatment effects". Each cohort gets a coefficient for each period but the one before it adopts.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from inferreg.data.design.blocks import MOST_COLUMNS, Block, Design, Grouping, spans
from inferreg.data.design.grouping import label_terms
from inferreg.data.design.matrix import plain_encoding
from inferreg.data.rows.periods import TimeColumn, times_in, unit_codes
from inferreg.formatting import count
from inferreg.notes import InferregError
from inferreg.parallel import in_order

NEVER = np.inf
_SMALL = dict.fromkeys(("treated", "time", "cohort", "gap"), np.float32)
_TIMES = re.compile(r"year|time|period|wave|month|quarter|week|day|date|visit|^(t|yr|qtr)$", re.I)


@dataclass(frozen=True, eq=False)
class Panel:
    design: Design
    treatment: str
    unit: str
    period: str
    term: int  # the treatment's own
    untreated: str  # its label, if the treatment has labels
    # For each row used, by its position in the source: its `unit`, its `time` in periods, whether
    # it is `treated`, its unit's `cohort`, and the `gap` to that from its last untreated row.
    rows: pd.DataFrame

    @classmethod
    def of(cls, design: Design, treatment: str, unit: str, period: str) -> "Panel":
        """A row that is left out of the fit still shows when its unit adopted."""
        encoding, lookup = design.encoding, design.origin.lookup
        uses = map(encoding.columns_of, encoding.terms)
        own = [i for i, names in enumerate(uses) if names == {treatment}]
        if not (lookup and own and len(encoding.spans[own[0]]) == 1):
            raise InferregError(f"The treatment '{treatment}' must be a 0/1 term of the formula.")
        source, factor = lookup.source, encoding.factors[encoding.terms[own[0]].factors[0]]
        clock, order = TimeColumn(source, period), source.columns[period].order
        times, treated = source.gather(lambda c: [times_in(c, period, order), factor.values(c)])
        rows = pd.DataFrame({"unit": unit_codes(source, (unit,)), "treated": treated})
        rows = rows[(rows["unit"] >= 0) & np.isfinite(times)]
        time = pd.Series(clock.periods[clock.distinct.positions(times[rows.index])], rows.index)
        untreated = "".join(factor.levels[:1])
        if untreated and time[rows["treated"] == 1].mean() < time[rows["treated"] == 0].mean():
            rows["treated"], untreated = 1 - rows["treated"], factor.levels[1]  # 'after', 'before'
        cohort = time.where(rows["treated"] == 1, NEVER).groupby(rows["unit"]).transform("min")
        last = time.where(rows["treated"] == 0).groupby(rows["unit"]).transform("max")
        rows = rows.assign(time=time, cohort=cohort, gap=cohort - last).astype(_SMALL)
        rows = rows.loc[np.concatenate(list(design.as_read.map(lambda block: block.rows)))]
        if not rows["treated"].isin([0, 1]).all():
            raise InferregError(f"The treatment '{treatment}' must be 0 or 1 in every row.")
        return cls(design, treatment, unit, period, own[0], untreated, rows)

    @classmethod
    def declared(cls, design: Design, treatment: str) -> "Panel":
        if len(names := [g.name for g in design.absorbed[:2] if ":" not in g.name]) < 2:
            example = f"y ~ {treatment} | unit + period"
            raise InferregError(f"The formula must absorb the unit and then the period: {example}.")
        return cls.of(design, treatment, *names)

    @classmethod
    def found(cls, design: Design, treatment: str) -> "Panel | None":
        """Where the model has effects of units and of periods, absorbed or as dummies."""
        absorbed = [grouping.coding.columns for grouping in design.absorbed if grouping.coding]
        groups = [*absorbed, *label_terms(design.encoding).values()]
        groups = [group for group in groups if group != (treatment,)]
        declared = design.time and design.time.grouping.name
        times = [n for group in groups for n in group if n == declared or _TIMES.search(n)]
        for period in times or [group[0] for group in absorbed[:2]][::-1]:
            for (unit,) in (g for g in groups if not g[1:] and g[0] not in (period, *times)):
                with suppress(InferregError):
                    panel = cls.of(design, treatment, unit, period)
                    is_mixed = (panel.rows.groupby(["unit", "time"])["treated"].std() > 0).any()
                    if not panel.reverses or (times and (unit,) in absorbed and not is_mixed):
                        return panel
        return None

    def _lapses(self, after: int) -> pd.Series:
        return self.rows["treated"].eq(0) & (self.rows["time"] >= self.rows["cohort"] + after)

    @property
    def reverses(self) -> str:
        units = self.units(self._lapses(1))
        return f"'{self.treatment}' switches off again in {units}." if units else ""

    @property
    def is_staggered(self) -> bool:
        """Those that are treated from the start count as one more time of adoption."""
        cohorts = self.rows["cohort"][self.rows["gap"].isin([0, 1])].nunique()
        has_always = (self.rows["cohort"] <= self.rows["time"].min()).any()
        return bool(cohorts and cohorts + has_always > 1)

    def units(self, rows: pd.Series) -> str:
        n = self.rows["unit"][rows].nunique()
        return f"{count(n, 'level')} of '{self.unit}'" if n else ""

    def _usable(self) -> tuple[pd.DataFrame, list[str]]:
        """Each period needs controls, and each cohort its period before adoption."""
        rows, said = self.rows, []
        if not (rows["cohort"] == NEVER).any():
            last = rows["cohort"].max()
            rows = rows.replace({"cohort": last}, NEVER)
            rows["time"] = rows["time"].where(rows["time"] < last)
            said.append(
                f"Every level of '{self.unit}' is treated in the end, so the last to adopt are the "
                "controls, and the periods from their adoption on are left out."
            )
        is_seen = rows["time"].lt(rows["cohort"]).groupby(rows["unit"]).transform("any")
        has_controls = rows["time"].isin(rows["time"][rows["cohort"] == NEVER].dropna())
        is_base = has_controls & (rows["time"] == rows["cohort"] - 1)
        has_base = rows["cohort"].isin([NEVER, *rows["cohort"][is_base].unique()])
        is_undated = has_base & rows["gap"].between(1, NEVER, "neither")
        for what, which in (
            ("Always treated, and so left out", ~is_seen),
            ("Left out for want of the period before adoption", is_seen & ~has_base),
            ("Dated to the first treated row, though the one before it is missing", is_undated),
        ):
            said += [f"{what}: {self.units(which)}."] if which.any() else []
        return rows[is_seen & has_controls & has_base], said

    def by_cohort(self, is_clustered: bool) -> tuple[Design, pd.DataFrame, list[str]]:
        """The design; its last columns' `cohort`, periods `since` and `weight`; and what was done.

        With `is_clustered`, the units are the clusters unless the design has its own.
        """
        encoding, name, (rows, said) = self.design.encoding, self.treatment, self._usable()
        if self._lapses(0).any():
            why = self.reverses or f"'{name}' differs between rows of one unit and period."
            raise InferregError(f"{why} An event study needs a treatment that stays on.")
        uses = sum(name in encoding.columns_of(term) for term in encoding.terms)
        if uses > 1 or self.design.is_modelled:
            raise InferregError(f"An event study takes '{name}' as one term, and no noise terms.")
        if not rows["treated"].any():
            raise InferregError(f"No period has both adopters of '{name}' and untreated units.")
        design = self.design.regrouped(rows.index.to_numpy())
        block, since = design.gather(), rows["time"] - rows["cohort"]
        keys = rows[["cohort"]].assign(since=since, weight=block.weights)
        by_cell = keys.where(np.isfinite(since) & (since != -1)).groupby(["cohort", "since"])
        cells, cell = by_cell.sum().reset_index(), by_cell.ngroup().fillna(-1).to_numpy(int)
        # As columns, the periods' effects leave one grouping to absorb, for which no row is kept.
        absorbed = tuple(g for g in design.absorbed if g.name != self.period)
        period = pd.factorize(rows["time"])[0] * (len(absorbed) < len(design.absorbed)) - 1
        others = np.delete(np.arange(encoding.width), encoding.spans[self.term])
        if (width := len(others) + period.max() + 1 + len(cells)) > MOST_COLUMNS:
            raise InferregError(f"An event study would have {width:,} coefficients: too many.")
        if is_clustered and not (design.clusters or design.survey):
            codes, units = pd.factorize(rows["unit"])
            way = Grouping(self.unit, len(units), block.groups.shape[1])
            design = replace(design, clusters=(way,))
            block = replace(block, groups=np.column_stack([block.groups, codes]))

        def widened(span: slice) -> Block:
            x = np.zeros((len(part := block.take(span)), width), order="F")
            x[:, : len(others)] = part.x[:, others]
            for start, codes in ((len(others), period[span]), (width - len(cells), cell[span])):
                x[codes >= 0, start + codes[codes >= 0]] = 1
            return replace(part, x=x)

        parts, zeros, names = spans(len(block), width), np.zeros(width), map(str, range(width))
        plain = plain_encoding(list(names), zeros, zeros + 1, encoding.intercept)
        pivot = np.r_[design.pivot[others], zeros[len(others) :], design.pivot[-1]]
        design = replace(design, encoding=plain, pivot=pivot, absorbed=absorbed, nested_terms={})
        design = replace(design, map=lambda task: in_order(lambda at: task(widened(at)), parts))
        return design, cells, said
