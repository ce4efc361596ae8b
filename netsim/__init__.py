"""Simulate mix networks, and measure what an observer learns from them."""

import lazy_loader

from netsim.base.memory import rare_collections
from netsim.base.version import VERSION

__version__ = VERSION

# The public names are listed in __init__.pyi and load on first use, for a quick start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = rare_collections()(__getattr__)
