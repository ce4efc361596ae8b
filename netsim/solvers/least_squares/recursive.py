"""Least squares that forgets, for profiles that change."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from netsim.base.settings import PositiveSeconds
from netsim.errors import InputError
from netsim.solvers.estimate import Estimate
from netsim.solvers.least_squares.equations import equations
from netsim.solvers.least_squares.fit import Fit, MaxError
from netsim.solvers.methods import Progress, attack_method, too_many_pairs
from netsim.solvers.rounds import model_of
from netsim.trace.observed import Observed

HALF_LIVES_BY_DEFAULT = 10


@attack_method("recursive-least-squares", refuses=too_many_pairs)
def recursive_least_squares(
    observed: Observed,
    *,
    progress: Progress,
    forgetting: Annotated[float, Field(gt=0, le=1)] | None = None,
    half_life: PositiveSeconds | None = None,
    max_error: MaxError = None,
) -> Estimate:
    """Estimate the profiles at the end of the observation, weighing round r by f^(age of r).

    This is recursive least squares in information form: G <- f G + u u', c <- f c + u y, then
    p = G^-1 c (Oya, Troncoso and Pérez-González, 2014, section 7). Give the factor `forgetting`
    per round, or a `half_life` in time; the default is a tenth of the observation.

    >>> import netsim
    >>> def fickle(user):
    ...     while True:
    ...         yield user.env.timeout(1)
    ...         user.send("bob" if user.env.now < 100 else "cy")
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> _ = sim.add_user("ann", fickle)
    >>> observed = sim.run(until=200).observed
    >>> estimate = netsim.attack(observed, "recursive-least-squares", half_life=10)
    >>> estimate.profiles.loc["ann"].round(2).to_dict()
    {'bob': 0.0, 'cy': 1.0}
    """
    if forgetting is not None and half_life is not None:
        raise InputError("give forgetting or half_life, not both")
    if forgetting is None:
        clock, duration = model_of(observed).clock, observed.end - observed.start
        half_lives = duration / half_life if half_life else HALF_LIVES_BY_DEFAULT
        forgetting = max(0.5 ** (half_lives / max(clock.stop - clock.first, 1)), 1e-300)
    fit = Fit.of(equations(observed, progress, forgetting, controlled=True))
    fit = replace(fit, diagnostics=fit.diagnostics | {"forgetting": forgetting})
    return fit.estimate(observed, max_error)
