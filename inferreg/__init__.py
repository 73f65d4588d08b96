"""Linear regression with checked numbers and honest uncertainty.

>>> import inferreg as ir
>>> fit = ir.mle("progression ~ bmi + bp", ir.datasets.diabetes())
>>> fit.n_obs
442
"""

import lazy_loader as _lazy_loader

__version__ = "0.1.0"

# The stub's names are loaded on first use, so that `inferreg --help` does not wait for pandas.
__getattr__, _, __all__ = _lazy_loader.attach_stub(__name__, __file__)
__all__.remove("sklearn")  # it needs an extra, which `import *` and `help` must not
__dir__ = __all__.copy
