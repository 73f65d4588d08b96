"""The public face of a model of any kind."""

from typing import Any

from inferreg.fits.base import Fit
from inferreg.fits.linear import LinearFit
from inferreg.fits.mixed import MixedFit
from inferreg.fits.penalized import PenalizedFit
from inferreg.fits.subset import SubsetFit
from inferreg.models.base import Fitted
from inferreg.models.linear import LeastSquaresModel
from inferreg.models.mixed import MixedModel
from inferreg.models.penalized import PenalizedModel
from inferreg.models.subset import SubsetModel

_FACES: dict[type, type[Fit[Any]]] = {
    LeastSquaresModel: LinearFit,
    MixedModel: MixedFit,
    PenalizedModel: PenalizedFit,
    SubsetModel: SubsetFit,
}


def face_of(model: Fitted) -> Fit[Any]:
    return next((face for kind, face in _FACES.items() if isinstance(model, kind)), Fit)(model)
