"""Tables with fixed sums, and the attack of Portela et al. (Sensors 15, 2015) that samples them."""

from netsim.solvers.contingency.attack import TableEstimate, contingency
from netsim.solvers.contingency.exact import count_tables, forced_cells, zero_shares
from netsim.solvers.contingency.sampling import TableSample, sample_tables

__all__ = [
    "TableEstimate",
    "TableSample",
    "contingency",
    "count_tables",
    "forced_cells",
    "sample_tables",
    "zero_shares",
]
