from .errors import InputError as InputError
from .errors import NetsimError as NetsimError
from .trace.observed import Observed as Observed
from .trace.system import System as System
