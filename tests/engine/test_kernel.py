"""The compiled event loop against its own source."""

import ctypes
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from random_worlds import worlds

import netsim
from netsim.engine import native
from netsim.engine.kernel import users
from netsim.engine.kernel.loop import advance
from netsim.engine.kernel.tables import PACKET, Tables

row_type = cache(np.ctypeslib.as_ctypes_type)


def checked(array):
    """View a table so that an index past its end raises, where machine code would write on."""
    return (row_type(array.dtype) * len(array)).from_buffer(array)


def uncompiled(sim):
    loop = sim._engine.loop

    def call(_, orders, count, until):
        assert ctypes.sizeof(row_type(PACKET)) * count == len(orders)
        orders = checked(np.frombuffer(orders, PACKET).copy())
        with np.errstate(over="ignore"):
            return advance(Tables(*map(checked, loop.tables)), orders, count, until)

    loop._advance = call
    return sim


@settings(max_examples=15)
@given(worlds)
def test_the_loop_stays_within_its_tables_and_runs_alike_uncompiled(world):
    one, other = (
        sim.run(8) for sim in (world.simulation(), uncompiled(world.simulation(window=3)))
    )
    for table in ("messages", "hops"):  # NumPy's logarithm may differ in the last bit
        assert getattr(one, table).round(9).equals(getattr(other, table).round(9))


def test_a_run_and_a_plain_attack_leave_out_the_libraries_that_are_slow_to_import():
    native.compiled_advance()
    program = """
import sys, netsim
sim = netsim.Simulation(netsim.TimedMix(period=1))
sim.add_traffic(netsim.Population(users=3, rate=1))
run = sim.run(100)
print({"numba", "scipy", "bs4"} & set(sys.modules))
netsim.attack(run.observed, "least-squares")
print({"numba", "scipy.stats", "bs4"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n" * 2


def test_damaged_machine_code_is_not_loaded(tmp_path):
    path = tmp_path / "cache" / "loop.bin"
    native._write([path], b"code")
    assert native._read([path]) == b"code"
    path.write_bytes(path.read_bytes()[:-1])
    assert native._read([path]) is None


def test_cached_code_is_keyed_by_the_loop_as_it_was_imported(monkeypatch):
    def key():
        return repr(native._description(list(native._with_callees(advance, set()))))

    first = key()
    assert " at 0x" not in first  # or no other process would find it
    monkeypatch.setattr(users, "ACK_IDS", 7)
    second = key()
    monkeypatch.setattr(users, "departure", lambda net, node, packet: 0.0)
    assert len({first, second, key()}) == 3


@pytest.mark.parametrize("link", [{"bandwidth": 200, "buffer": 3}, {"latency": 0.25}])
def test_a_delay_rule_between_queues_or_pools_gets_large_batches_and_the_same_trace(link):
    calls = []

    class Counted(netsim.DelayMix):
        def departures(self, arrivals, random):
            calls.append(len(arrivals))
            return arrivals + 0.5 * (random() < 0.5)

    def simulate(*behaviours):
        mixes = {"mix2": Counted(), "mix4": Counted()}
        network = netsim.Cascade(length=5, mixes=mixes, **link)
        sim = netsim.Simulation(
            netsim.ThresholdOrTimedMix(threshold=4, period=0.25), network, seed=1
        )
        sim.add_user("ann", netsim.Poisson({"bo": 100}), *behaviours)
        return sim.run(until=10)

    overtaking, batches = simulate(), len(calls)
    in_order = simulate(lambda user: (yield user.receive()))  # a listener might answer
    assert overtaking.hops.equals(in_order.hops)
    assert batches < 10 < len(calls) / 3
