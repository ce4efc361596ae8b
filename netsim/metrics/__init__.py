"""Measures of a finished run. Each reads the run in pieces, so memory stays flat."""

import lazy_loader

# Names load on first use, so that `summary` does not wait for SciPy and the attacks.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
