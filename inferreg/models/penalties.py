"""Ridge, the lasso, the elastic net and the group lasso: what each adds to `PenalizedFit`."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from inferreg.crosscheck.penalized import check_group_lasso
from inferreg.formatting import count, quoted
from inferreg.models.dataset import Dataset
from inferreg.models.penalized import PenalizedFit
from inferreg.models.translation import Translated
from inferreg.models.tuned import penalized_groups
from inferreg.notes import InferregError, Note, remark
from inferreg.options.declared import Settings
from inferreg.results import records as r
from inferreg.solvers.group_lasso import ColumnGroups
from inferreg.solvers.problem import Scaling
from inferreg.tuning.fold_data import FoldData
from inferreg.tuning.lambdas import LambdaSearch
from inferreg.tuning.penalties import LASSO, RIDGE, GroupLasso, mixture

_MIXES, _EVEN = (0.1, 0.5, 0.9, 1.0), 0.5  # for a response of unit deviation


class RidgeFit(PenalizedFit):
    sole_penalty = RIDGE


class LassoFit(PenalizedFit):
    sole_penalty = LASSO


class ElasticNetFit(PenalizedFit):
    @classmethod
    def penalised(cls, scaling: Scaling, by_fold: FoldData, settings: Settings) -> LambdaSearch:
        given = settings.l1_ratio if isinstance(settings.l1_ratio, tuple) else None
        mixes = given or ((_EVEN,) if _has_one_mix(settings) else _MIXES)
        return LambdaSearch(tuple(map(mixture, mixes)), scaling, unit_free=not given, pilot=LASSO)

    @classmethod
    def of(cls, name: str, dataset: Dataset, settings: Settings) -> PenalizedFit:
        model = super().of(name, dataset, settings)
        message = (
            "The elastic net here has one even mix of the two penalties, since ridge and the lasso "
            f"are the ends. Fitted alone it chooses among {len(_MIXES)} mixes, so it can differ."
        )
        notes = [remark("even_mix", message)] if _has_one_mix(settings) else []
        return replace(model, fitting_notes=(*model.fitting_notes, *notes))


def _has_one_mix(settings: Settings) -> bool:
    return settings.l1_ratio is None and settings.compared


class GroupLassoFit(PenalizedFit):
    @classmethod
    def penalised(cls, scaling: Scaling, by_fold: FoldData, settings: Settings) -> LambdaSearch:
        """The columns' scales do not matter, so those of all the rows serve every fold."""
        whole = by_fold.problem(by_fold.everything, Scaling(scaling.intercept))
        units = np.divide(1, whole.unscale, out=np.zeros(whole.width), where=whole.unscale > 0)
        members = penalized_groups(by_fold.design.encoding, settings, scaling)
        penalty = GroupLasso(ColumnGroups(members, whole))
        return LambdaSearch((penalty,), replace(scaling, units=tuple(units)), pilot=penalty)

    @property
    def _groups(self) -> ColumnGroups:
        assert isinstance(self.penalty, GroupLasso)
        return self.penalty.groups

    @property
    def members(self) -> list[list[int]]:
        return sorted(group for batch in self._groups.columns for group in batch.tolist())

    def lam_for(self, tool: str) -> Translated:
        raise InferregError("scikit-learn, statsmodels and glmnet have no group lasso.")

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        encoding, coded = self.design.encoding, []
        for term, span in zip(encoding.terms, encoding.spans, strict=True):
            has_reference = any(True in product.reduced for product in term.products)
            is_penalized = not set(span) <= set(self.procedure.scaling.free)
            if len(term.factors) > 1 and has_reference and is_penalized:
                coded.append(term.label)
        message = f"What the interaction {quoted(coded, 3)} spans depends on the reference levels, "
        message += "so here the group lasso does too. With C(g, Sum) it does not."
        notes = [remark("group_depends_on_coding", message, coded)] if coded else []
        if doubtful := [encoding.names[j] for j in self._groups.doubtful]:
            message = (
                f"The columns in the group of {quoted(doubtful, 3)} are so nearly collinear that "
                "the group lasso loses digits, or a dimension. Use poly(), or centre the column."
            )
            notes.append(remark("group_ill_conditioned", message, doubtful))
        return (*super().notes, *notes)

    def kept(self) -> str:
        chosen = sum(bool(self.beta[1:][columns].any()) for columns in self.members)
        return f"{chosen:,} of {count(len(self.members), 'group')}, and {super().kept()}"

    def cross_check(self, level: float) -> list[r.Check]:
        return check_group_lasso(self.name, self.design, self.tuned, self.beta, self.members)
