"""The group lasso: the same search for lambda as the lasso's, over whole terms."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from inferreg.crosscheck.groups import check_group_lasso
from inferreg.errors import InferregError
from inferreg.formatting import count, quoted
from inferreg.models.factors import penalized_groups
from inferreg.models.penalized import PenalizedModel
from inferreg.models.translation import Objective
from inferreg.notes import Note, remark
from inferreg.options.declared import Settings
from inferreg.results import records as r
from inferreg.solvers.groups import Groups
from inferreg.solvers.problem import Scaling
from inferreg.tuning.lambdas import LambdaSearch
from inferreg.tuning.penalties import GroupLasso
from inferreg.tuning.pieces import Pieces


class GroupLassoModel(PenalizedModel):
    @staticmethod
    def penalised(scaling: Scaling, pieces: Pieces, settings: Settings) -> LambdaSearch:
        """The columns' scales do not matter, so those of all the rows serve every fold."""
        whole = pieces.problem(pieces.everything, Scaling(scaling.intercept))
        units = np.divide(1, whole.unscale, out=np.zeros(whole.width), where=whole.unscale > 0)
        members = penalized_groups(pieces.design.encoding, settings, scaling)
        penalty = GroupLasso(Groups.of(members, whole))
        return LambdaSearch((penalty,), replace(scaling, units=tuple(units)), pilot=penalty)

    @property
    def _groups(self) -> Groups:
        assert isinstance(self.penalty, GroupLasso)
        return self.penalty.groups

    @property
    def members(self) -> list[list[int]]:
        return sorted(own.tolist() for own in self._groups)

    @property
    def objective(self) -> Objective:
        raise InferregError("scikit-learn, statsmodels and glmnet have no group lasso.")

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        encoding, coded = self.design.encoding, []
        for term, span in zip(encoding.terms, encoding.spans, strict=True):
            has_reference = any(True in product.reduced for product in term.products)
            is_penalized = not set(span) <= set(self.procedure.scaling.free)
            if len(term.factors) > 1 and has_reference and is_penalized:
                coded.append(term.label)
        message = (
            f"What the interaction {quoted(coded, 3)} spans depends on the reference levels, so "
            "here the group lasso does too. With C(g, Sum) it does not."
        )
        notes = [remark("group_depends_on_coding", message)] if coded else []
        if doubtful := [encoding.names[j] for j in self._groups.doubtful]:
            message = (
                f"The columns in the group of {quoted(doubtful, 3)} are so nearly collinear that "
                "the group lasso loses digits, or a dimension. Use poly(), or centre the column."
            )
            notes.append(remark("group_ill_conditioned", message))
        return (*super().notes, *notes)

    def kept(self) -> str:
        chosen = sum(bool(self.coef[1:][own].any()) for own in self.members)
        return f"{chosen:,} of {count(len(self.members), 'group')}, and {super().kept()}"

    def cross_check(self, level: float) -> list[r.Check]:
        return check_group_lasso(self.name, self.design, self.tuned, self.coef, self.members)
