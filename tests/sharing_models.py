"""Sharing models for tests, and brute force over whole histories to check the solvers against."""

import itertools

import numpy as np
from hypothesis import strategies as st

from netsim.solvers.sharing import SharingModel

TERMS = {"reward": 2, "leak_reward": -4, "detection": 0.7, "false_alarm": 0.1}
TOML = "epochs = 10\n" + "".join(f"{key} = {value}\n" for key, value in TERMS.items())


def model_of(epochs, *recipients, **terms):
    return SharingModel(epochs=epochs, recipients=recipients, **TERMS | terms)


@st.composite
def small_models(draw, change=False, broadcast=False):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    recipients = []
    for _ in range(draw(st.integers(1, 2))):
        size = int(rng.integers(2, 4))
        recipient = {
            "count": int(rng.integers(1, 3)) if not recipients else 1,
            "levels": [0, *rng.random(size - 2), 1],
            "prior": rng.dirichlet([3] * size).tolist(),
            "reward": rng.uniform(1, 3),
            "leak_reward": rng.uniform(-3, 0),
            "detection": rng.choice([1, rng.random()]),
            "false_alarm": rng.choice([0, rng.random() / 2]),
        }
        if change and not recipients:
            recipient["transitions"] = rng.dirichlet([0.5] * size, size).tolist()
        elif change:
            recipient["change"] = rng.choice([0, 0.3])
        recipients.append(recipient)
    return model_of(draw(st.integers(1, 3 if broadcast else 4)), *recipients, broadcast=broadcast)


def brute_force(model, policy=None):
    """Give the best value over all histories, or the value of following `policy`."""
    partners = model.partners()
    everyone = range(len(partners))
    sizes = range(len(partners) + 1 if model.broadcast else 2)
    choices = [chosen for size in sizes for chosen in itertools.combinations(everyone, size)]

    def worth(chosen, beliefs, shares, epoch):
        total = 0
        for at in chosen:
            leak = beliefs[at] @ partners[at].levels
            total += leak * partners[at].leak_reward + (1 - leak) * partners[at].reward
        if epoch + 1 == model.epochs:
            return total
        for outcomes in itertools.product(["quiet", "alarm"], repeat=len(chosen)):
            chance, later, seen = 1, list(beliefs), list(shares)
            for at, outcome in zip(chosen, outcomes, strict=True):
                one, leak = partners[at], np.array(partners[at].levels)
                alarm = leak * one.detection + (1 - leak) * one.false_alarm
                joint = beliefs[at] * (alarm if outcome == "alarm" else 1 - alarm)
                chance, later[at] = chance * joint.sum(), joint / (joint.sum() or 1)
                seen.append((epoch, one.name, outcome))
            if chance > 0:
                moved = [held @ one.drift for held, one in zip(later, partners, strict=True)]
                total += chance * value(moved, seen, epoch + 1)
        return total

    def value(beliefs, shares, epoch):
        if policy is None:
            return max(worth(chosen, beliefs, shares, epoch) for chosen in choices)
        chosen = [model.names.index(name) for name in policy.decide(shares, epoch)]
        return worth(chosen, beliefs, shares, epoch)

    return value([np.array(one.belief) for one in partners], [], 0)
