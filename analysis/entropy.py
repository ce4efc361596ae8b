"""Entropy through single mixes and a three-layer network, beside values found by other means.

Traffic is Poisson, at 100 messages a second.
"""

import netsim
from analysis.scaffold import arguments, save

LAYERS = netsim.Stratified(layers=3, width=3)
SYSTEMS = {
    "one continuous mix, 0.1 s": (netsim.ContinuousMix(mean_delay=0.1), None, "4.750"),
    "one continuous mix, 1 s": (netsim.ContinuousMix(mean_delay=1), None, "8.088"),
    "three layers of three, 0.1 s": (netsim.ContinuousMix(mean_delay=0.1), LAYERS, "5.71 to 5.80"),
    "three layers of three, 1 s": (netsim.ContinuousMix(mean_delay=1), LAYERS, "9.29 to 9.30"),
    "pool of 100 that sends 50": (netsim.ThresholdPoolMix(threshold=100, keep=50), None, "7.6439"),
}


def measure(system: str, duration: float, seed: int) -> dict[str, float]:
    mix, network, _ = SYSTEMS[system]
    sim = netsim.Simulation(mix, network, seed=seed)
    sim.add_traffic(netsim.Population(users=100, rate=1))
    return {"bits": netsim.metrics.entropy(sim.run(until=duration)).bits}


def main() -> None:
    options = arguments(__doc__, repeats=10, duration=1000.0).parse_args()
    vary = {"system": list(SYSTEMS), "duration": [options.duration]}
    table = netsim.sweep(measure, vary, repeats=options.repeats, jobs=options.jobs).summary()
    table["expected"] = [SYSTEMS[system][2] for system in table["system"]]
    save(options.out, "entropy", table)


if __name__ == "__main__":
    main()
