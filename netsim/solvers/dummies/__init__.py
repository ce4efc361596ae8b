"""Dummy-traffic design, after Oya, Troncoso and Pérez-González, "Do Dummies Pay Off?" (2014).

Equation numbers are that paper's. Its rates are per round; these are per second.
"""

import lazy_loader

# Names load on first use, so that reading a scenario does not wait for SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
