"""Measure tracing with a ledger: everyday leaks, forgeries, false positives and speed.

python -m analysis.benchmarks.tracing [--parts PART ...] [--pictures DIR] [--each N] [--seed N]

Each folder in DIR is one more kind of picture, beside the random pages, charts and drawings.
`--small` takes small flat graphics instead, on which forgeries are hardest to tell.
"""

import io
import itertools
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter, ImageOps

from analysis.benchmarks import leaks
from analysis.benchmarks.leaks import Picture, Rng
from analysis.benchmarks.watermark import NAMES, STANDARD, standard
from analysis.scaffold import arguments, save
from netsim import InputError
from netsim.watermark import Key, Ledger, detect, detect_file, tamper

DRAWN = {
    "pages": leaks.page,
    "charts": leaks.chart,
    "drawings": lambda rng: leaks.drawing(rng, transparent=rng.random() < 0.3),
}


def samples(options: Namespace, rng: Rng, each: int) -> Iterator[tuple[str, Picture]]:
    """Give `each` pictures of every kind, or only small graphics."""
    if options.small:
        yield from (("small graphics", leaks.small_graphic(rng)) for _ in range(6 * each))
        return
    for folder in sorted(options.pictures.glob("*/")) if options.pictures else ():
        for path in sorted(folder.iterdir())[:each]:
            yield folder.name, Image.open(path)
    for kind, draw in DRAWN.items():
        yield from ((kind, draw(rng)) for _ in range(each))


def png_size(image: Picture) -> int:
    image.save(content := io.BytesIO(), "PNG")
    return content.tell()


def everyday(ledger: Ledger, options: Namespace, rng: Rng) -> pd.DataFrame:
    """Give the share of leaks confirmed among 100 names, with every picture in one ledger."""
    rows, copies = [], []
    for kind, original in samples(options, rng, options.each):
        try:
            copies.append((kind, original, ledger.embed(original, NAMES[0])))
        except InputError as error:
            print(f"Refused one of the {kind}: {error}")
    for kind, original, copy in copies:
        row = {"kind": kind, "pictures": 1, "size ratio": png_size(copy) / png_size(original)}
        for edit in leaks.EDITS:
            result = ledger.detect(leaks.jpeg(edit(leaks.on_white(copy), rng)), NAMES, quick=True)
            row[edit.__name__] = result.accused() == NAMES[:1]
            if not row[edit.__name__]:
                print(f"Missed one of the {kind}, {edit.__name__}: {result.matches[0]}. {result}")
        row["key alone"] = detect(copy, ledger.key, NAMES, quick=True).found() == NAMES[:1]
        rows.append(row)
    how = dict.fromkeys(list(row)[1:], "mean") | {"pictures": "sum", "size ratio": "max"}
    return pd.DataFrame(rows).groupby("kind", sort=False, as_index=False).agg(how)


def speed(ledger: Ledger, options: Namespace, rng: Rng) -> pd.DataFrame:
    """Fill the ledger to 100 documents, and give CPU seconds for a 12-megapixel JPEG file."""
    for draw in itertools.islice(
        itertools.cycle(DRAWN.values()), max(99 - len(ledger.history()), 0)
    ):
        ledger.embed(draw(rng).resize((640, 480)), NAMES[0])
    original, other = (
        Image.fromarray(tamper(standard(name, (4000, 3000)), "noise", 4)) for name in STANDARD[2:4]
    )
    start = time.process_time()
    copy = ledger.embed(original, NAMES[0])
    rows = [("embed, in memory", time.process_time() - start, "")]
    cases = {"as it was": copy, "in perspective": leaks.perspective(copy, rng), "unknown": other}
    for case, leak in cases.items():
        leak.save(path := ledger.path.with_name("leak.jpg"), quality=75)
        start = time.process_time()
        found = detect_file(path, ledger.key, NAMES, ledger=ledger.path).found()
        rows.append((f"detect, {case}", time.process_time() - start, ", ".join(found)))
    return pd.DataFrame(rows, columns=["task", "seconds", "found"])


def _shared(ledger: Ledger, options: Namespace, rng: Rng) -> list[dict[str, Picture]]:
    """Give small pictures with their copies. Carol also holds a look-alike of every other one."""
    documents = []
    for at, (_, picture) in enumerate(samples(options, rng, 2)):
        original = leaks.on_white(picture)
        original.thumbnail((600, 600), leaks.LANCZOS, reducing_gap=None)
        copies = {who: ledger.embed(original, who) for who in ("bob", "carol", "dan")}
        if at % 2:
            copies["look-alike"] = ledger.embed(leaks.look_alike(original, rng), "carol")
        documents.append({"original": original, **copies})
    return documents


def _passed_on(image: Picture, rng: Rng) -> Picture:
    """Leave a picture as it is, save it as JPEG, or shrink it first."""
    how = rng.integers(3)
    image = ImageOps.scale(image, rng.uniform(0.5, 0.9)) if how == 2 else image
    return leaks.jpeg(image, int(rng.integers(60, 95))) if how else image


def forgeries(ledger: Ledger, options: Namespace, rng: Rng) -> pd.DataFrame:
    """Try to frame Bob with his grain, lifted in any way and scaled by 0.3 to 3."""
    ledger = Ledger(ledger.key, ledger.path.with_name("forgeries"))
    documents, rows = _shared(ledger, options, rng), []
    targets: dict[str, Callable[[dict[str, Picture], dict[str, Picture]], Picture]] = {
        "another picture": lambda _, other: ImageOps.flip(other["original"]),
        "Carol's copy of another document": lambda _, other: other["carol"],
        "Carol's copy of the same document": lambda same, _: same["carol"],
        "the original": lambda same, _: same["original"],
        "a look-alike": lambda same, _: leaks.look_alike(same["original"], rng),
        "Carol's copy of a look-alike": lambda same, _: same["look-alike"],
    }
    for onto, target in itertools.islice(itertools.cycle(targets.items()), options.forgeries):
        order = rng.permutation(len(documents))
        first = next(at for at in order if at % 2 or "copy of a look-alike" not in onto)
        same, other = documents[first], documents[next(at for at in order if at != first)]
        how = rng.uniform(1, 5), str(rng.choice(list(leaks.SMOOTHERS))), 3 ** rng.uniform(-1, 1)
        forged = _passed_on(leaks.transplanted(same["bob"], target(same, other), *how), rng)
        result = ledger.detect(forged, quick=True)
        row = {f"names {name}": name in result.accused() for name in ("bob", "dan", "carol")}
        row["a lead to bob"] = "bob" in result.found() and not result.confirmed
        if row["names bob"]:
            print(f"Framed Bob on {onto}, document {first}, with {how}")
        row["called lifted"] = result.transplanted or result.doubled
        if "another" in onto:
            lead = detect(forged, ledger.key, ["bob", "carol"], quick=True)
            row["a lead to bob, by the key alone"] = "bob" in lead.found()
        rows.append({"onto": onto, **row})
    cases = pd.DataFrame(rows).fillna(0).groupby("onto", sort=False)
    return cases.sum().astype(int).assign(trials=cases.size()).reset_index()


def combined(ledger: Ledger, options: Namespace, rng: Rng) -> pd.DataFrame:
    """Give how often every leaker, and nobody else, is confirmed when copies are combined."""
    ledger = Ledger(ledger.key, ledger.path.with_name("combined"))
    documents, rows = _shared(ledger, options, rng), []
    for same, other in zip(documents, documents[1:] + documents[:1], strict=True):
        bob, carol, dan = (same[who] for who in ("bob", "carol", "dan"))
        halves, two = carol.copy(), Image.blend(bob, carol, 1 / 2)
        halves.paste(bob.crop((0, 0, bob.width // 2, bob.height)))
        cases = {
            "two averaged": (two, 2),
            "three averaged": (Image.blend(two, dan, 1 / 3), 3),
            "a half of each": (halves, 2),
            "side by side": (leaks.side_by_side(bob, carol), 2),
            "two documents side by side": (leaks.side_by_side(bob, other["carol"]), 2),
            "one, captioned": (leaks.look_alike(bob, rng), 1),
            "one, sharpened": (bob.filter(ImageFilter.UnsharpMask(2, 80)), 1),
        }
        for case, (leak, count) in cases.items():
            result = ledger.detect(leaks.jpeg(leak), quick=True)
            found, guilty = set(result.found()), {*["bob", "carol", "dan"][:count]}
            if found != guilty:
                print(f"Missed {case}, document {len(rows) // len(cases)}: {result}")
            rows.append((case, 1, result.confirmed and found >= guilty, len(found - guilty)))
    table = pd.DataFrame(rows, columns=["leak", "trials", "all named", "innocents"])
    return table.groupby("leak", sort=False, as_index=False).sum()


def false_positives(ledger: Ledger, options: Namespace, rng: Rng) -> pd.DataFrame:
    """Give how often any of 20 innocent recipients of the leaked document has a small p-value."""
    least = []
    for name in STANDARD[:4]:
        book = Ledger(Key(f"{options.seed} {name}"), ledger.path.with_name(name))
        copies = {who: book.embed(standard(name, (160, 160)), who) for who in NAMES[:21]}
        for who, copy in copies.items():
            others = [other for other in copies if other != who]
            least.append(book.detect(copy, others, quick=True).matches[0].p_value)
    rates = {f"p < {level}": np.mean(np.less(least, level)) for level in (0.01, 0.1, 0.5)}
    return pd.DataFrame([{"trials": len(least), **rates}])


PARTS = {part.__name__: part for part in (everyday, speed, forgeries, combined, false_positives)}


def main() -> None:
    parser = arguments(__doc__, each=2, seed=0, forgeries=204)
    parser.add_argument("--pictures", type=Path)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger(Key(f"tracing {options.seed}"), Path(folder, "ledger"))
        for name in options.parts:
            rng = np.random.default_rng([options.seed, list(PARTS).index(name)])
            save(options.out, name, PARTS[name](ledger, options, rng))


if __name__ == "__main__":
    main()
