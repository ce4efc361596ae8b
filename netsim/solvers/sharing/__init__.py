"""Whom to keep sharing data with, when leaks are detected only some of the time.

After Marecki, Srivatsa and Varakantham, "A Decision Theoretic Approach to Data Leakage Prevention".
"""

import lazy_loader

# Names load on first use, so that solving a model does not wait for pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
