"""Detection against remaining quality, measured by marking, tampering and detecting."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from netsim.errors import InputError
from netsim.watermark import quality, tampering
from netsim.watermark.carriers import Carrier
from netsim.watermark.detection import LEVEL, detect_blind
from netsim.watermark.embedding import PSNR, embed_untied
from netsim.watermark.keys import Key
from netsim.watermark.pictures import Array

if TYPE_CHECKING:
    import pandas as pd

TAMPERINGS: Mapping[str, Sequence[float]] = {
    "none": (0,),
    "noise": (20, 40, 60, 80, 120, 160),
    "jpeg": (30, 15, 10, 7, 5, 2),
    "blur": (1, 2, 3, 4, 6),
    "rescale": (0.5, 0.35, 0.3, 0.25, 0.2),
    "crop": (0.25, 0.5, 0.75, 0.9, 0.95, 0.98),
    "average": (2, 4, 8, 16),
    "estimate": (1, 1.25, 1.5, 1.75, 2, 2.5, 4),
}


def tampering_curve(
    pictures: Iterable[Carrier],
    key: Key,
    tamperings: Mapping[str, Sequence[float]] = TAMPERINGS,
    *,
    recipients: int = 100,
    level: float = LEVEL,
    psnr: float = PSNR,
    repeats: int = 1,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> "pd.DataFrame":
    """Measure, for each tampering and strength, how often a leak is traced and what is left of it.

    Each picture is marked `repeats` times, for one of `recipients` names. The columns are
    `tampering`, `strength`, `quality` (SSIM to the original, or for a crop the share kept),
    `psnr`, `detection` (the share of trials in which the leaker had p < `level`), `false_alarm`
    (in which an innocent name had) and `trials`.

    >>> ramp = np.tile(np.arange(128, dtype=np.uint8), (128, 1)) + 60
    >>> curve = tampering_curve([ramp], Key("an example"), {"noise": [5, 200]})
    >>> curve[["tampering", "strength", "detection"]]
      tampering  strength  detection
    0     noise       5.0        1.0
    1     noise     200.0        0.0
    """
    import pandas as pd  # slow to load, and the command line has no use for it

    originals = [tampering.plain(picture) for picture in pictures] * repeats
    steps = [(kind, float(strength)) for kind in tamperings for strength in tamperings[kind]]
    for step in steps:
        tampering.check(*step)
    colluders = round(max(tamperings.get("average", ()), default=1))
    if not (originals and steps and recipients >= colluders):
        raise InputError(
            "a curve needs a picture, a tampering, repeats of 1 or more, "
            f"and {colluders} or more recipients"
        )
    rows = []
    for trial, original in enumerate(originals):
        names = [f"{seed}/{trial}/{number}" for number in range(recipients)]
        copy, *others = (
            np.asarray(embed_untied(original, key, name, psnr=psnr)) for name in names[:colluders]
        )
        for kind, strength in steps:
            guilty = round(strength) if kind == "average" else 1
            leak = tampering.tamper(
                copy,
                kind,
                strength,
                seed=seed * len(originals) + trial,
                others=others[: guilty - 1],
            )
            found = set(detect_blind(leak, key, names, quick=True).found(level))
            verdict = names[0] in found, not found.isdisjoint(names[guilty:])
            rows.append((kind, strength, *_remaining(original, copy, leak), *verdict))
            if progress:
                progress(len(rows) / len(originals) / len(steps))
    columns = ["tampering", "strength", "quality", "psnr", "detection", "false_alarm"]
    trials = pd.DataFrame(rows, columns=columns).groupby(columns[:2], sort=False, as_index=False)
    return trials.mean().assign(trials=len(originals))


def _remaining(original: Array, copy: Array, leak: Array) -> tuple[float, float]:
    """Give quality and PSNR. What a crop keeps is as good as the marked copy was."""
    whole = leak if leak.shape == original.shape else copy
    similarity = np.clip(quality.similarity(original, whole), 0, 1)
    return similarity * leak.size / original.size, quality.psnr(original, whole)
