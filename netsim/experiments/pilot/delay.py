"""Any mix or network, as the timed pool that the error formula takes it for."""

from netsim.agents.behaviour import Process
from netsim.agents.user import User
from netsim.base.arrays import Floats
from netsim.errors import InputError
from netsim.mixes.rules import Mix
from netsim.network.topology import Network
from netsim.simulation import Simulation
from netsim.solvers.rounds import model_of
from netsim.trace.system import Rounds

_LONE_PROBES = 1_000


def delay_of(mix: Mix | None, network: Network, load: Floats) -> Rounds:
    """Ask the system model for the law of messages that are sent at the times in `load`."""

    def probe(user: User) -> Process:
        yield user.send_many(load - load[0], "probe")

    layout = network.layout(mix)
    is_alone = all(rule.independent for rule in layout.mixes.values()) and not layout.outages
    if is_alone and not any(edge.link.bandwidth for edge in layout.all_edges()):
        load = load[:: 1 + len(load) // _LONE_PROBES]  # the law does not depend on how many
    sim = Simulation(mix, network, seed=0)
    sim.add_user("probe", probe)
    observed = sim.run(load[-1] - load[0] + 1e-6).observed
    model = model_of(observed)
    if model.is_crowded and not observed.delivered.count:
        raise InputError(
            "the mix never fires on this traffic; run for longer, or lower its threshold"
        )
    return model.as_timed_pool()
