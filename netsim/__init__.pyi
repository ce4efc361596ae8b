from .errors import InputError as InputError
from .errors import NetsimError as NetsimError
from .solvers.estimate import Estimate as Estimate
from .solvers.methods import attack as attack
from .solvers.methods import attack_method as attack_method
from .trace.observed import Observed as Observed
from .trace.system import System as System
