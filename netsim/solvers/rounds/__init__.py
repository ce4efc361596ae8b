"""The system model: what a system does to a message, for attacks, dummy plans and metrics to ask.

expected deliveries = delay law * (real sends x profiles) + known cover + unknown background
"""

import lazy_loader

# Names load on first use, so that a simulation does not wait for SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
