"""The least-squares disclosure attack."""

from netsim.solvers.estimate import Estimate
from netsim.solvers.least_squares.equations import equations
from netsim.solvers.least_squares.fit import Fit, MaxError
from netsim.solvers.methods import Progress, attack_method, too_many_pairs
from netsim.trace.observed import Observed


@attack_method("least-squares", refuses=too_many_pairs)
def least_squares(
    observed: Observed, *, progress: Progress, max_error: MaxError = None
) -> Estimate:
    """Solve p_j = (U'U)^-1 U'(y_j - dummies_j) for each receiver j.

    U holds the real messages of each sender expected to leave in each round, and y_j what j
    received (Oya, Troncoso and Pérez-González, "Do Dummies Pay Off?", 2014, equations 4 and 31).
    The result is unbiased, so shares may fall outside [0, 1]. Senders with a standard error above
    `max_error` are marked unsure; by default, those above 1/3 with no clear share.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.BinomialPoolMix(period=1, alpha=0.5), seed=1)
    >>> _ = sim.add_user("ann", netsim.Poisson({"cy": 0.8, "di": 0.2}))
    >>> _ = sim.add_user("bob", netsim.Poisson({"di": 1}))
    >>> estimate = netsim.attack(sim.run(until=20_000).observed, "least-squares")
    >>> estimate.profiles.loc["ann"].round(1).to_dict()
    {'cy': 0.8, 'di': 0.2}
    """
    return Fit.of(equations(observed, progress, controlled=True)).estimate(observed, max_error)
