"""The sampler's inner loop. Each move depends on the counts that the one before it left."""

from typing import Any

import numpy as np

from netsim.base.arrays import Ints
from netsim.base.compiled import compiled_with
from netsim.solvers.bayes.messages import TRIES, Candidates, Odds
from netsim.solvers.bayes.prior import (
    ANYONE,
    CIRCLE,
    FAMOUS,
    IN_SEASON,
    MUTUAL,
    OLD,
    ONESELF,
    OUTGOING,
    POPULAR,
    REPEAT,
    REPLY,
    RETURNED,
    WIDE,
    PriorWeights,
)
from netsim.solvers.bayes.state import (
    BACK,
    COUNT,
    FIELDS,
    LONG_WINDOW,
    RECENT,
    RECENT_BACK,
    SEASON,
    WINDOW,
    State,
)

_STEP, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_index = np.uintp  # unsigned, so that Numba need not allow for negative indices
_HALF, _LOW = np.uint64(32), np.uint64(0xFFFFFFFF)
RARE = 1 / 32


@compiled_with(_nrt=False, fastmath={"reassoc", "contract", "arcp", "nsz"})
def sweep(
    candidates: Candidates,
    odds: Odds,
    weights: PriorWeights,
    state: State,
    seed: np.uint64,
    samples: Ints,
) -> float:
    """Offer each delivery in turn up to `TRIES` other sends, by the Metropolis rule.

    A move swaps the sends of two deliveries; -1 may stand for any of the four. The first offers
    look at any recent send. The rest are of sends that are inside the system as the delivery
    leaves, with which a swap is possible however long either has waited.

    Evenly spaced deliveries are described in `samples`, as `prior.learn` reads them. The result is
    their estimate of `again`: Mantel and Haenszel's odds ratio of doubling, as seen and as the
    habits expect.
    """
    sender, sent_tick, receiver, delivered_tick, first, near, last, delay = candidates[:8]
    as_receiver, as_sender, burst, kind = candidates[8:]
    real, loop, signal, noisy, most_looks = odds
    strength, contacts, size, appeal, shared, rest, again, closed = weights
    source, target, cells, related, sent, recent_out, recent_in, in_season, inside, slot = state
    deliveries = len(receiver)

    def mark(i: Any, j: Any) -> None:
        is_related = cells[i, j, COUNT] | cells[i, j, BACK] != 0
        j %= cells.shape[1]
        related[i, j >> 3] = related[i, j >> 3] & ~(1 << (j & 7)) | is_related << (j & 7)

    def add(s: int, d: int, total: int, recent: int, seasonal: int) -> None:
        if s >= 0 and not (loop[s] > 0 and as_sender[receiver[d]] == sender[s]):
            i, j = sender[s], receiver[d]
            cells[i, j, COUNT] += total
            cells[i, j, RECENT] += recent
            sent[i] += total
            recent_out[i] += recent
            cells[i, j, SEASON] += seasonal
            in_season[i] += seasonal
            if as_sender[j] != i:
                cells[as_sender[j], as_receiver[i], BACK] += total
                cells[as_sender[j], as_receiver[i], RECENT_BACK] += recent
                recent_in[as_sender[j]] += recent
                cells[as_sender[j], as_receiver[i], SEASON] += seasonal
                in_season[as_sender[j]] += seasonal
            if total:
                mark(i, j)
                mark(as_sender[j], as_receiver[i])

    def habits(k: Any, i: Any, j: Any, own: int) -> float:
        """Sum the habits that take i to j in a burst of kind k; `own` of theirs are on the move."""
        count, back = cells[i, j, COUNT] - own, cells[i, j, BACK]
        # Products stand in for branches, which the processor could not predict.
        reach = strength[k, POPULAR] + strength[k, OUTGOING] * contacts[i]
        stranger = strength[k, ANYONE] + strength[k, WIDE] * contacts[i]
        stranger += (reach + strength[k, FAMOUS] * appeal[j]) * appeal[j]
        stranger += strength[k, CIRCLE] * shared[i, j]
        new = (back > 0) * strength[k, MUTUAL] + (back == 0) * stranger
        liking = (count > 0) * (count - 1 + strength[k, OLD]) + (count == 0) * new
        lately = strength[k, REPEAT] * max(cells[i, j, RECENT] - own, 0)
        lately += strength[k, REPLY] * cells[i, j, RECENT_BACK]
        lately += strength[k, IN_SEASON] * max(cells[i, j, SEASON] - own, 0)
        return float(liking + strength[k, RETURNED] * max(back, 0) + size[i] * lately)

    def all_habits(k: Any, i: Any, own: int) -> float:
        """Sum the habits of i over all receivers."""
        lately = strength[k, REPEAT] * max(recent_out[i] - own, 0)
        lately += strength[k, REPLY] * recent_in[i]
        lately += strength[k, IN_SEASON] * max(in_season[i] - own, 0)
        return float(max(sent[i] - own, 0) + rest[k, i] + size[i] * lately)

    def doubles(s: int, d: int) -> int:
        """Give 1 if another send of the burst of s reaches the receiver of d, and else 0."""
        found = False
        if min(s, d) >= 0:
            for mate in range(_index(burst[_index(s), 0]), _index(burst[_index(s), 1])):
                to = target[mate]
                found |= (mate != s) & (to >= 0) & (receiver[to] == receiver[_index(d)])
        return int(found)

    def weight(s: int, d: int, own: int, whole: bool) -> float:
        """Weigh the match of s and d by all other messages.

        Unless `whole`, factors of s alone and of d alone are left out, since they would cancel.
        """
        i, j = _index(sender[_index(s)]), _index(receiver[_index(d)])
        count, back = cells[i, j, COUNT] - own, cells[i, j, BACK]
        liking = habits(kind[_index(s)], i, j, own) / max(1 - closed[i] * count, 0.1)
        looping = False
        if (count | back) < 0:
            looping = back < 0 and loop[s] > 0
            liking = liking + ONESELF if count >= 0 else 1e-60
        if whole or looping:
            matched = target[s] >= 0
            if loop[s] > 0:
                matched = matched and as_sender[receiver[target[s]]] != sender[s]
            scale = all_habits(kind[s], i, matched) / real[s]
            liking = loop[s] * scale if looping else liking
            liking = liking * signal[d] / scale if whole else liking
        lag = delivered_tick[_index(d)] - sent_tick[_index(s)]
        return float(liking * delay[_index(min(lag, len(delay) - 1))])

    def unrelated(s: int, d: int) -> int:
        """Give 1 if no message passes between the two users, either way, and else 0."""
        i, j = _index(sender[_index(s)]), receiver[_index(d)]
        return int(1 - (related[i, _index(j >> 3)] >> (j & 7) & 1))

    def alone(s: int, d: int) -> int:
        """Give 1 if this match is the only message between its users, and else 0."""
        i, j = _index(sender[_index(s)]), _index(receiver[_index(d)])
        return int((cells[i, j, COUNT] - 1) | cells[i, j, BACK] == 0)

    def place(s: Any, is_inside: bool, held: int) -> int:
        """List s among the `held` sends that are `inside`, or not, and give their new number."""
        if s >= 0 and is_inside != (slot[s] >= 0):
            if is_inside:
                inside[held], slot[s] = s, held
            else:
                other = inside[held - 1]
                inside[slot[s]], slot[other] = other, slot[s]
                slot[s] = -1
            held += 1 if is_inside else -1
        return held

    def any_unmatched(start: int, stop: int, pick: Any) -> int:
        """Give any unmatched send in a range, or -1. A look would miss them if they are rare."""
        count = 0
        for s in range(_index(start), _index(stop)):
            count += target[s] < 0
        count, found = (pick * count >> 32) + (count > 0), -1
        while count:
            found = max(found + 1, start)
            count -= target[_index(found)] < 0
        return found

    entered = held = 0
    doubled = spared = 1.0  # without bursts the ratio stays at 1
    stride = -(-deliveries // len(samples))
    phase, samples[:, 0] = np.int64(seed >> _HALF) % stride, -1
    for d in range(-LONG_WINDOW, deliveries + LONG_WINDOW + 1):
        for k in range(4):  # one message enters each window, and one leaves it
            width, change = WINDOW if k < 2 else LONG_WINDOW, 1 if k & 1 else -1
            edge = d + width if change > 0 else d - width - 1
            if 0 <= edge < deliveries:
                add(source[edge], edge, 0, change * (k < 2), change * (k >= 2))
        if not 0 <= d < deliveries:
            continue
        while entered < last[d]:
            held = place(entered, target[entered] >= d, held)
            entered += 1
        looks = min(most_looks, last[d] - near[d] + 1, last[d] - first[d])
        for turn in range(TRIES + 1):
            if turn >= looks and (source[d] < 0 or turn >= looks + held - 1):
                break
            seed += _STEP  # a cut-down SplitMix64: a call to NumPy's generator costs a whole move
            bits = (seed ^ (seed >> _HALF)) * _MIX
            bits = (bits ^ (bits >> _HALF)) * _MIX
            pick, chance = np.int64(bits >> _HALF), (np.int64(bits & _LOW) + 0.5) / 2.0**32
            s: Any = np.int64(source[d])
            if turn >= looks:
                other = pick * (held - 1) >> 32
                t = inside[other + (other >= slot[s])]
                e = target[t]
            elif turn == 1:
                t, e = any_unmatched(first[d], last[d], pick), -1
                if t < 0 or s < first[d]:
                    continue
            elif noisy and pick & 3 == 1:  # only this way can an unexplained delivery take a send
                spread = last[d] - near[d] + 1
                e = d - spread + (pick * (2 * spread + 1) >> 32)
                if e < 0 or e >= deliveries or source[e] == s:
                    continue
                t = source[e]
                if t >= last[d]:
                    continue
            else:
                lowest = near[d] if turn else first[d]
                t = lowest + (pick * (last[d] - lowest) >> 32)
                e = target[t]
                if 0 <= s < lowest or s < 0 <= e:
                    continue  # the move back could never be offered
                if t == s:
                    t = e = -1
            if e >= 0 and s >= last[e]:
                continue

            same_sender = s >= 0 and t >= 0 and sender[s] == sender[t]
            same_receiver = e >= 0 and receiver[d] == receiver[e]
            own = same_sender or same_receiver
            whole = min(s, t, e) < 0
            if (
                own
                and not whole
                and sent_tick[s] == sent_tick[t]
                and last[d] == last[e]
                and kind[s] == kind[t]
            ):
                continue  # nothing would change but labels
            before = after = 1.0
            if not (own or whole):
                # Most offers would trade two related pairs for two unrelated ones. Capping their
                # chance, and that of the way back to match, rejects them without weighing them.
                lost = unrelated(t, d) + unrelated(s, e) - alone(s, d) - alone(t, e)
                if lost == 2 and chance > RARE:
                    continue
                after = RARE if lost == -2 else 1.0
            for k in range(4):  # the two old matches, then the two new
                send, delivery = t if 0 < k < 3 else s, e if k & 1 else d
                if not whole or min(send, delivery) >= 0:
                    factor = weight(send, delivery, own or k < 2, whole)
                    before, after = (before * factor, after) if k < 2 else (before, after * factor)
            if after <= chance * before:
                continue
            # Bursts are slow to look through, so they are a second hurdle: delayed acceptance.
            more = 0
            same_burst = same_sender and burst[s, 0] == burst[t, 0]
            if not same_receiver and not same_burst:
                more = doubles(t, d) + doubles(s, e) - doubles(s, d) - doubles(t, e)
            if not more or min(after, before) * min(again**more, 1) > chance * before:
                for k in range(4):
                    send, delivery = t if 0 < k < 3 else s, e if k & 1 else d
                    change = -1 if k < 2 else 1
                    if delivery >= 0:
                        apart = abs(delivery - d)
                        recent, seasonal = apart <= WINDOW, apart <= LONG_WINDOW
                        add(send, delivery, change, change * recent, change * seasonal)
                        source[delivery] = send
                    if send >= 0:
                        target[send] = delivery
                for send in s, np.int64(t):
                    held = place(send, target[send] >= d, held)
        held = place(source[d], False, held)

        if d % stride == phase:
            s, sample = source[d], samples[d // stride]
            i, j = sender[s] if s >= 0 else -1, receiver[d]
            sample[0], sample[1], sample[2] = i, j, kind[s]
            sample[3], sample[4], sample[5] = recent_out[i], recent_in[i], in_season[i]
            for field in range(FIELDS):
                sample[6 + field] = cells[i, j, field]
            if s >= 0:
                taken = 0.0
                for mate in range(burst[s, 0], burst[s, 1]):
                    if mate != s and target[mate] >= 0:
                        other = receiver[target[mate]]
                        taken += habits(kind[s], i, other, other == j)
                expected = min(taken / all_habits(kind[s], i, 1), 1)
                if doubles(s, d):
                    doubled += 1 - expected
                else:
                    spared += expected
    return doubled / spared
