"""`inferreg fit --show means`, `contrasts` and `slopes`, and the flags that put the question."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from inferreg.errors import InferregError
from inferreg.fits.wald import WaldFit
from inferreg.formatting import listing, quoted
from inferreg.inference.effects.columns import Inputs
from inferreg.inference.effects.grids import predictor_named
from inferreg.models.wald import WaldModel

_FLAGS = {
    "means": ("column", "by", "at", "average"),
    "contrasts": ("column", "by", "at", "average", "adjust", "against"),
    "slopes": ("column", "by", "at"),
}


def _at(inputs: Inputs, column: str, texts: list[str]) -> dict[str, list[str]]:
    """Each text is VALUES or COLUMN=VALUES. A level may itself hold a comma or an equals sign."""

    def is_level(name: str, text: str) -> bool:
        return inputs.item(name).kind == "text" and text in inputs.distinct(name).tolist()

    at: dict[str, list[str]] = {}
    for text in texts:
        name = column
        if "=" in text and not is_level(column, text):
            named, _, text = text.partition("=")
            name = predictor_named(inputs, named)
        at.setdefault(name, []).extend([text] if is_level(name, text) else text.split(","))
    return at


@dataclass(frozen=True)
class Question:
    table: str
    flags: dict[str, Any]

    @classmethod
    def take(cls, show: str | None, options: dict[str, Any]) -> "Question | None":
        """Removes its flags from `options`. Without --show contrasts, --against is a formula."""
        own = _FLAGS.get(show or "", ())
        flags = {name: options.pop(name) for name in own if name in options}
        for name in _FLAGS["contrasts"]:
            if name in options and name != "against":
                tables = [table for table, taken in _FLAGS.items() if name in taken]
                raise InferregError(f"--{name} is for --show {listing(tables)}.")
        return cls(show, flags) if show and own else None

    def answer(self, model: WaldModel, level: float) -> pd.DataFrame:
        inputs, flags = model.resampling.inputs, dict(self.flags)
        if "column" not in flags and len(inputs.factors) != 1:
            raise InferregError(
                f"--show {self.table} needs --column, one of {quoted(inputs.factors, 10)}."
            )
        column = predictor_named(inputs, flags.pop("column", None) or next(iter(inputs.factors)))
        if "at" in flags:
            flags["at"] = _at(inputs, column, flags["at"])
        table: pd.DataFrame = getattr(WaldFit(model), self.table)(column, **flags, level=level)
        return table
