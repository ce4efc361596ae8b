"""Figures 2, 3 and 4 of "Do Dummies Pay Off?"."""

import numpy as np
import pandas as pd


def paper_rates(users: int = 100, total: float = 500) -> pd.DataFrame:
    """Section 6: user i sends at a rate proportional to i, evenly to users 1 to i."""
    senders, receivers = np.tril_indices(users)
    names = np.array([f"{number:03}" for number in range(1, users + 1)])
    rate = total / len(senders)
    return pd.DataFrame({"sender": names[senders], "receiver": names[receivers], "rate": rate})
