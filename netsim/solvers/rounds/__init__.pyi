from .counts import Counts as Counts
from .counts import merged as merged
from .counts import tally as tally
from .delays import DelayLaw as DelayLaw
from .model import SystemModel as SystemModel
from .model import count_rounds as count_rounds
from .model import model_of as model_of
