"""From the possible senders of single deliveries to profiles and links."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from netsim.base.arrays import Bools, Floats, Ints
from netsim.solvers.chance import judge
from netsim.solvers.estimate import Estimate
from netsim.solvers.methods import attack_method
from netsim.solvers.rounds import tally
from netsim.solvers.tracing.pools import Trails, origins
from netsim.solvers.tracing.sizes import origins_by_size, shares_by_size, sizes_differ
from netsim.trace.inside import Inside
from netsim.trace.observed import Observed

CHANCES = 2_000_000  # held over all deliveries
SWEEPS = 25
UNKNOWN = 0.05  # the least chance that a delivery's sender is none of those that it was given
SHIFTS = (37, -23, 17)  # as fractions of the log: far enough to part packets, but not their days
CERTAIN = 10.0  # the z of a pair with one packet followed from end to end


class _Deliveries(NamedTuple):
    """In order of time: each one's receiver, its senders' chances, and whether one is certain."""

    receiver: Ints
    chances: csr_array
    is_certain: Bools
    mixed: int  # deliveries that may be anyone's
    usual: Floats | None = None  # its receiver's share of such deliveries, if they differ in kind


def _applies(observed: Observed) -> bool:
    return observed.inside is not None or sizes_differ(observed)


def _objection(observed: Observed) -> str | None:
    if _applies(observed):
        return None
    return "the observer holds no mix or inner link, and packets do not differ in size"


@attack_method("packet-tracing", refuses=_objection, helps=_applies)
def packet_tracing(observed: Observed) -> Estimate:
    """Follow single packets through corrupt mixes and along watched links, or by their sizes.

    A packet that is followed from end to end links its pair for certain. Any other gets a
    distribution over senders, which is carried through each honest mix's pool. Expectation
    maximisation turns those into profiles, and a pair's evidence is the likelihood that would be
    lost without it, discounted for bursts. `diagnostics["followed"]` counts the certain packets.

    >>> import netsim
    >>> observer = netsim.Observer(corrupt=1.0)
    >>> sim = netsim.Simulation(netsim.TimedMix(period=60), observer=observer, seed=1)
    >>> sim.add_user("ann", lambda user: (yield user.send_many([1], "bob")))
    >>> sim.add_user("cy", lambda user: (yield user.send_many([2], "di")))
    >>> netsim.attack(sim.run(until=100).observed, "packet-tracing").main_contacts().to_dict()
    {'ann': 'bob', 'cy': 'di'}
    """
    most = max(CHANCES // observed.delivered.count, 16)
    views = [_by_trails(observed, observed.inside, most)] if observed.inside else []
    if sizes_differ(observed):
        chances, is_certain = origins_by_size(observed, most)
        receiver, mixed = observed.delivered.arrays()[1], int((~is_certain).sum())
        views.append(_Deliveries(receiver, chances, is_certain, mixed, shares_by_size(observed)))
    shape = len(observed.sent.names), len(observed.delivered.names)
    followed = [_totals(v.chances[v.is_certain], v.receiver[v.is_certain], shape) for v in views]
    certain = followed[0].maximum(followed[-1])
    if observed.system.hidden_cover or any(cover.loop_share for cover in observed.system.cover):
        certain = _to_others(certain, observed)
    # The two views are of the same packets, so only the sharper is weighed.
    view = max(views, key=lambda view: (view.chances**2).sum())
    chances, receiver = view.chances[~view.is_certain], view.receiver[~view.is_certain]
    z, confounded, counts = certain.sign() * CERTAIN + certain.sqrt(), None, certain
    if chances.nnz:
        blind = _shares(receiver, shape[1])[receiver]
        unknown = (1 - chances.sum(axis=1)).clip(UNKNOWN) * blind
        expected, lost = _fitted(chances, receiver, shape, unknown)
        scale = 2 / _design_effect(chances, receiver, shape)
        if view.usual is not None:
            # Whoever uses the same size as a receiver's contact fits that contact's mail too.
            confounded = z.maximum(_to_others(lost * scale, observed).sqrt())
            usual = np.maximum(view.usual[~view.is_certain], blind)
            _, lost = _fitted(chances, receiver, shape, usual)
        # Someone who answers at once is often in the pool as their own mail leaves it.
        z = z.maximum(_to_others(lost * scale, observed).sqrt())
        counts = counts + _to_others(expected, observed)
    profiles = counts / counts.sum(axis=1).clip(1e-12)[:, None]
    accounted = (certain.sum(axis=1) > 0) & (view.is_certain.sum() > view.mixed)
    # Deliveries that fit too many sends were left out, and a profile of the few others is noise.
    due = tally(observed.sent) * len(view.receiver) / observed.sent.count
    covered = (view.chances.sum(axis=0) / due.clip(1)).clip(max=1)
    diagnostics = {"followed": round(certain.sum()), "accounted": accounted, "confidence": covered}
    return judge(observed, z, profiles=profiles, confounded=confounded, diagnostics=diagnostics)


def _by_trails(observed: Observed, inside: Inside, most: int) -> _Deliveries:
    table, held = inside.trails, inside.held
    mixes = pd.Index(list(held.honest), dtype="str")

    def numbers(key: str, names: pd.Index) -> Ints:
        return np.append(names.get_indexer(table[key].cat.categories), -1)[table[key].cat.codes]

    trails = Trails(
        table["start"].to_numpy(),
        numbers("sender", observed.sent.names),
        numbers("from_mix", mixes),
        table["end"].to_numpy() - held.clock_error,
        numbers("receiver", observed.delivered.names),
        numbers("to_mix", mixes),
    )
    senders, is_delivered = len(observed.sent.names), trails.receiver >= 0
    whole = np.flatnonzero(is_delivered & (trails.sender >= 0))
    chances = csr_array((np.ones(len(whole)), (whole, trails.sender[whole])), (len(table), senders))
    if len(mixes):
        chances = chances + origins(trails, list(held.honest.values()), senders, most)
    rows = np.flatnonzero(is_delivered)[np.argsort(trails.end[is_delivered], kind="stable")]
    mixed = int((trails.from_mix[rows] >= 0).sum())
    return _Deliveries(trails.receiver[rows], chances[rows], trails.sender[rows] >= 0, mixed)


def _totals(chances: csr_array, receiver: Ints, shape: tuple[int, int]) -> csr_array:
    """Sum each sender's chances over each receiver's deliveries."""
    rows = len(receiver)
    inboxes = csr_array((np.ones(rows), receiver, np.arange(rows + 1)), (rows, shape[1]))
    return csr_array((inboxes.T.tocsr() @ chances).T)


def _fitted(
    chances: csr_array, receiver: Ints, shape: tuple[int, int], background: Floats
) -> tuple[csr_array, ...]:
    """Give each pair's expected count, and the log likelihood that is lost without the pair.

    `background` is each delivery's chance of reaching its receiver by no pair.
    """
    entries = chances.tocoo()
    pair, cells = pd.factorize(entries.col * np.int64(shape[1]) + receiver[entries.row])
    sender, to = np.divmod(cells, shape[1])
    sent, blind = chances.sum(axis=0)[sender], _shares(receiver, shape[1])
    counts: Floats = sent * blind[to]
    for _ in range(SWEEPS):
        weights = entries.data * (counts / sent)[pair]
        totals = (np.bincount(entries.row, weights, len(receiver)) + background)[entries.row]
        counts[:] = np.bincount(pair, weights / totals, len(cells))
    lost = -np.bincount(pair, np.log1p(-weights / totals), len(cells)) - counts
    return tuple(csr_array((each, (sender, to)), shape) for each in (counts, lost.clip(0)))


def _design_effect(chances: csr_array, receiver: Ints, shape: tuple[int, int]) -> Floats:
    """Say by how much each receiver's bursts widen chance totals, by shifting the deliveries."""
    shares, totals = _shares(receiver, shape[1]), chances.sum(axis=0)
    even = totals @ totals * shares**2
    spread = (chances**2).sum() - totals @ totals / len(receiver)
    independent = shares * (1 - shares) * spread
    squares = np.zeros(shape[1])
    for part in SHIFTS:
        moved = _totals(chances, np.roll(receiver, len(receiver) // part), shape)
        squares += ((moved**2).sum(axis=0) - 2 * shares * (totals @ moved) + even) / len(SHIFTS)
    overall = squares.sum() / max(independent.sum(), 1e-9)
    return np.asarray(np.maximum(squares / independent.clip(1e-9), max(overall, 1)))


def _shares(receiver: Ints, receivers: int) -> Floats:
    return np.bincount(receiver, minlength=receivers) / len(receiver)


def _to_others(table: csr_array, observed: Observed) -> csr_array:
    entries = table.tocoo()
    kept = observed.delivered.names.get_indexer(observed.sent.names)[entries.row] != entries.col
    return csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), table.shape)
