import io
import sqlite3

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from skimage import data
from watermark_samples import KEY, NAMES, photo, traced

from analysis.benchmarks import leaks
from netsim import InputError
from netsim.watermark import (
    Detection,
    Key,
    Ledger,
    Match,
    detect,
    detect_file,
    detection,
    embed,
    embed_file,
    outlines,
    psnr,
    ring,
    tamper,
)


def walk(seed):
    return np.random.default_rng(seed).normal(size=(3000, 3)).cumsum(axis=0)


def sketch():
    """Black lines with no anti-aliasing, on nothing."""
    image, rng = Image.new("RGBA", (400, 300)), np.random.default_rng(0)
    for corners in rng.uniform(20, [380, 280], (10, 3, 2)):
        ImageDraw.Draw(image).line(corners.ravel().tolist(), "black", 2)
    return image


ORIGINALS = {
    "photo": Image.fromarray(data.astronaut()[:256, 80:400]),
    "cat": photo(),
    "page": leaks.page(np.random.default_rng(0), 600).crop((40, 40, 400, 320)),
    "drawing": leaks.on_white(sketch().rotate(180)),
    "line art": sketch().crop((0, 0, 330, 300)),
    "readings": walk(0),
}


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    return Ledger(KEY, tmp_path_factory.mktemp("ledger") / "ledger")


@pytest.fixture(scope="module")
def bobs(ledger):
    return {name: ledger.embed(original, "bob", name=name) for name, original in ORIGINALS.items()}


@pytest.fixture(scope="module")
def carols(ledger, bobs):
    return ledger.embed(ORIGINALS["photo"], "carol")


def verdict(result):
    status = "transplanted" if result.transplanted else "confirmed" if result.confirmed else ""
    return sorted(result.found()), status, result.document


def framed(image, rng):
    frame = ORIGINALS["page"].resize((480, 520)).rotate(180)
    frame.paste(ImageOps.scale(image, 1.2), (31, 90))
    return frame


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("photo", leaks.turned_and_halved),
        ("photo", framed),
        ("photo", lambda image, rng: ImageOps.mirror(ImageOps.scale(image, 0.7)).rotate(10)),
        ("cat", leaks.stretched),
        ("page", leaks.perspective),
        ("page", leaks.whitened),
        ("drawing", leaks.whitened),
        ("line art", leaks.stretched),
    ],
)
def test_an_everyday_leak_is_traced(ledger, bobs, name, edit):
    leak = leaks.jpeg(edit(leaks.on_white(bobs[name]), np.random.default_rng(1)))
    status = "" if name == "line art" else "confirmed"  # ten thin lines give only a lead
    assert verdict(ledger.detect(leak, NAMES, quick=True)) == (["bob"], status, name)


def test_a_picture_with_no_features_is_found_by_its_outline(tmp_path):
    down, across = np.mgrid[:1:240j, :1:320j]
    sky = Image.fromarray(np.uint8(60 + 90 * down**2 + 50 * np.sin(3 * across)))
    ledger = Ledger(KEY, tmp_path / "ledger")
    leak = ledger.embed(sky, "bob").rotate(125, Image.Resampling.BICUBIC, expand=True)
    assert ledger.detect(leaks.jpeg(leak), quick=True).accused() == ["bob"]


def test_thin_lines_have_the_same_outline_at_any_size():
    chart = Image.new("L", (1000, 700), "white")
    ImageDraw.Draw(chart).rectangle((70, 30, 960, 640), None, "black")
    ImageDraw.Draw(chart).line((110, 600, 450, 600, 455, 90, 600, 93, 900, 600), "black")
    leak = ImageOps.expand(ImageOps.scale(chart, 0.6), 90, "black")
    original, shown = (np.asarray(each, np.float32) for each in (chart, leak))
    (_, mapping), *_ = outlines.candidates(shown, [outlines.of(original)])
    x, y, scale = mapping @ [455, 90, 1]
    assert (x / scale, y / scale) == pytest.approx((90 + 0.6 * 455, 90 + 0.6 * 90), abs=2)


def test_copies_keep_to_42_db_and_to_their_transparency(bobs):
    for name in ("photo", "page", "drawing", "line art"):
        assert psnr(ORIGINALS[name], bobs[name]) >= 42
    assert bobs["line art"].getchannel("A") == ORIGINALS["line art"].getchannel("A")


def test_a_drawings_file_grows_little(bobs):
    def size(image):
        image.save(content := io.BytesIO(), "PNG")
        return content.tell()

    assert size(bobs["drawing"]) < 6 * size(ORIGINALS["drawing"])


def test_the_key_alone_still_traces_a_ledgers_copies(bobs, tmp_path):
    assert [traced(copy) for copy in bobs.values()] == [["bob"]] * len(bobs)
    restarted = Ledger(KEY, tmp_path / "another")
    restarted.embed(walk(1), "bob")
    assert verdict(restarted.detect(bobs["photo"])) == (["bob"], "", None)


@pytest.mark.parametrize("suffix", ["png", "npy"])
def test_copies_marked_by_the_first_release_are_traced_unconfirmed(shared, ledger, bobs, suffix):
    key = Key.load(shared("released/0.1.0/example-phrase.txt"))
    leak, book = shared(f"released/0.1.0/for-bob.{suffix}"), ledger.path.with_name("released")
    Ledger(key, book).embed(photo() if suffix == "png" else walk(0), "bob")
    for path in (None, book):
        assert verdict(detect_file(leak, key, NAMES, ledger=path)) == (["bob"], "", None)


@pytest.mark.parametrize("onto", [Image.fromarray(data.coffee()[:256, :320]), "grey"])
def test_grain_lifted_onto_another_picture_accuses_nobody(ledger, bobs, onto):
    is_blank = onto == "grey"
    onto = Image.new("RGB", (320, 256), onto) if is_blank else onto
    forged = leaks.transplanted(bobs["photo"], onto)
    # The key alone can tell too, unless the picture has no content to go by.
    assert traced(forged) == ["bob"] * is_blank
    result = ledger.detect(forged, quick=True)
    assert verdict(result) == ([], "transplanted", "photo")
    assert ledger.add_alarms(result) == []


def statement(seed):
    """One template, with other amounts."""
    image, rng = Image.new("RGB", (440, 330), "white"), np.random.default_rng(seed)
    draw = ImageDraw.Draw(image)
    for row, item in enumerate(["Salary", "Overtime", "Bonus", "Pension", "Travel", "Tax", "Net"]):
        draw.text((20, 20 + 42 * row), f"{item} for March, in euros", "black", font_size=20)
        draw.text((330, 20 + 42 * row), f"{rng.uniform(1e3, 1e4):,.2f}", "black", font_size=20)
        draw.line((10, 52 + 42 * row, 430, 52 + 42 * row), "grey")
    return image


def test_a_look_alike_is_not_the_document_but_a_redacted_copy_is(tmp_path):
    key, original = Key.create(tmp_path / "key"), statement(0)
    copy = Ledger(key).embed(original, "bob", name="march")
    forged = np.asarray(statement(1), int) + np.asarray(copy) - np.asarray(original)
    # `detect` is given no ledger, and finds the one beside the key.
    result = detect(forged.clip(0, 255).astype(np.uint8), key, NAMES, quick=True)
    assert verdict(result) == ([], "transplanted", "march")
    assert "accuses nobody" in str(result)
    cropped = ORIGINALS["page"].resize(copy.size)
    cropped.paste(copy.crop((0, 0, 440, 250)))
    ImageDraw.Draw(copy).rectangle((325, 15, 420, 200), "black")
    for leak in copy, cropped:
        assert verdict(detect(leak, key, NAMES, quick=True)) == (["bob"], "confirmed", "march")


def test_grain_lifted_onto_anothers_copy_names_that_copys_recipient(ledger, bobs, carols):
    forged = leaks.transplanted(bobs["cat"], carols)
    assert verdict(ledger.detect(forged, quick=True)) == (["carol"], "confirmed", "photo")


@pytest.mark.parametrize(("radius", "smoother", "gain"), [(6, "gaussian", 3), (3, "bilateral", 1)])
def test_grain_added_to_another_copy_of_the_document_does_not_name_its_owner(
    ledger, bobs, carols, radius, smoother, gain
):
    forged = leaks.jpeg(leaks.transplanted(bobs["photo"], carols, radius, smoother, gain), 90)
    result = ledger.detect(forged, quick=True)
    assert {match.recipient: match.score for match in result.matches}["bob"] > 7
    assert result.found() == ["carol"] * (gain == 1)
    assert result.doubled
    assert "lifted" in str(result)


@pytest.mark.parametrize("name", ["photo", "page"])
def test_a_look_alike_with_lifted_grain_is_not_a_captioned_copy(ledger, bobs, name):
    other, captioned = ORIGINALS[name].copy(), bobs[name].copy()
    for image in other, captioned:
        ImageDraw.Draw(image).text((2, 0), "No. 2", "red", font_size=14)
    assert ledger.detect(leaks.transplanted(bobs[name], other), quick=True).found() == []
    result = ledger.detect(captioned, quick=True)
    assert (result.found(), result.altered) == (["bob"], True)
    assert not ledger.detect(leaks.jpeg(bobs[name]), quick=True).altered


def test_a_mark_counts_only_on_the_document_that_fits_best(tmp_path):
    ledger, first, second = Ledger(KEY, tmp_path / "ledger"), statement(0), statement(0)
    ImageDraw.Draw(second).text((250, 20), "7", "black", font_size=20)
    copy = ledger.embed(first, "bob", name="first")
    ledger.embed(second, "carol", name="second")
    forged = np.asarray(second, int) + np.asarray(copy) - np.asarray(first)
    result = ledger.detect(forged.clip(0, 255).astype(np.uint8), quick=True)
    assert verdict(result) == ([], "transplanted", "first")
    assert verdict(ledger.detect(leaks.jpeg(copy))) == (["bob"], "confirmed", "first")


def test_copies_side_by_side_each_raise_their_own_alarm(ledger, bobs, carols):
    result = ledger.detect(leaks.side_by_side(bobs["cat"], carols, bobs["photo"]), quick=True)
    assert sorted(ledger.add_alarms(result)) == ["bob", "carol"]
    alarms = ledger.history().query("outcome == 'alarm'")[["recipient", "document"]]
    assert alarms.to_numpy().tolist() == [["bob", "photo"], ["bob", "cat"], ["carol", "photo"]]


def test_embed_keeps_a_ledger_beside_its_key_and_tells_mixed_series_from_doubled_ones(tmp_path):
    key, wave = Key.create(tmp_path / "key"), np.sin(np.arange(20_000) / 200)
    bob, carol = (embed(wave, key, name) for name in ("bob", "carol"))
    both = embed(wave, key, "dan", psnr=54), embed(wave, key, "dan", psnr=36)
    assert [detect(copy, key, "dan").found() for copy in both] == [["dan"]] * 2
    grain = bob - np.convolve(np.pad(bob, 4, "edge"), np.ones(9) / 9, "valid")
    for leak, names in [
        ((bob + carol) / 2, ["bob", "carol"]),
        (np.append(bob, carol), ["bob", "carol"]),
        (carol + grain, []),
        (carol + (bob - wave) / 3, ["carol"]),
        (wave + grain, []),
    ]:
        result = detect(leak, key, NAMES)
        assert (sorted(result.found()), result.confirmed) == (names, bool(names))


def test_the_key_alone_tells_a_series_mark_on_other_numbers_and_records_no_lead(ledger, bobs):
    copy = embed(walk(2), KEY, "bob")
    assert detect(walk(3) + copy - walk(2), KEY, NAMES).transplanted
    lead, before = ledger.detect(copy), ledger.history()
    assert (lead.found(), lead.accused(), ledger.add_alarms(lead)) == (["bob"], [], [])
    assert ledger.history().equals(before)


def test_a_mark_moved_into_step_with_another_document_is_not_that_documents():
    signs = ring.pattern(KEY, "bob", np.ones((200, 200)), b"one", tied=True)
    aligned = np.roll(ring.fold(signs), ring.start(KEY, b"one"))[None]
    scores = [ring.recipient_scores(KEY, ["bob"], aligned, d).item() for d in (b"one", b"other")]
    assert scores[0] == pytest.approx(200 / 3**0.5, rel=0.03)
    assert scores[1] < 4


def test_without_a_ledger_two_documents_marks_accuse_nobody():
    grey = [Image.new("RGB", (128, 128), (level,) * 3) for level in (100, 101)]
    bob, carol = (embed(image, KEY, name) for image, name in zip(grey, NAMES[1:], strict=True))
    assert traced(leaks.transplanted(bob, carol)) == []


def test_an_arrays_mark_counts_on_its_own_numbers_only(ledger, bobs):
    noise = np.random.default_rng(1).normal(size=(2000, 2))
    leak = (bobs["readings"][500:2500, 1:] + noise) * 1.8 + 32
    assert verdict(ledger.detect(leak)) == (["bob"], "confirmed", "readings")
    forged = walk(1) + bobs["readings"] - walk(0)
    assert verdict(ledger.detect(forged)) == ([], "transplanted", "readings")


def test_colluders_are_all_confirmed(ledger, bobs, carols):
    stitched = carols.copy()
    stitched.paste(bobs["photo"].crop((0, 0, 110, 256)))
    assert sorted(ledger.detect(stitched, quick=True).accused()) == ["bob", "carol"]
    leak = tamper(bobs["photo"], "average", 2, others=[carols])
    assert verdict(ledger.detect(leak)) == (["bob", "carol"], "confirmed", "photo")
    assert verdict(ledger.detect(leak, "carol")) == (["carol"], "confirmed", "photo")


def test_an_original_is_recognised_and_accuses_nobody(ledger, bobs):
    page = ORIGINALS["page"]
    for unmarked in leaks.jpeg(page), leaks.look_alike(page, np.random.default_rng(0)):
        result = ledger.detect(unmarked, quick=True)
        assert (result.found(), result.is_marked, result.document) == ([], False, "page")
        ledger.add_alarms(result)
    assert "untraced" not in ledger.history()["outcome"].tolist()


def test_a_copy_blurred_past_naming_counts_once_against_those_who_held_it(tmp_path):
    ledger, original = Ledger(KEY, tmp_path / "ledger"), ORIGINALS["photo"]
    leak = ledger.embed(original, "eve").filter(ImageFilter.GaussianBlur(4))
    assert ledger.add_alarms(ledger.detect(leak, quick=True)) == []
    ledger.embed(original, "ann")
    ledger.add_alarms(ledger.detect(leak, quick=True))
    assert ledger.history()["outcome"].tolist() == ["untraced", "pending"]


def test_a_sharpened_page_is_confirmed_but_not_its_original_with_lifted_grain(ledger, bobs):
    result = ledger.detect(bobs["page"].filter(ImageFilter.UnsharpMask(2, 80)), quick=True)
    assert (result.accused(), result.altered) == (["bob"], False)
    for how in (2, "gaussian", 1.5), (4, "median", 1):
        forged = leaks.transplanted(bobs["page"], ORIGINALS["page"], *how)
        assert ledger.detect(forged, quick=True).accused() == []


def test_grain_lifted_whole_from_a_small_flat_graphic_accuses_nobody(tmp_path):
    squares = Image.fromarray(np.random.default_rng(0).random((25, 25)) > 0.5).resize((200, 200))
    ledger, code = Ledger(KEY, tmp_path / "ledger"), ImageOps.expand(squares, 24, 1).convert("RGB")
    bob, carol = (ledger.embed(code, who) for who in ("bob", "carol"))
    doubled = ledger.detect(leaks.transplanted(bob, carol, 6, "median", 1.4), quick=True)
    assert (doubled.doubled, "bob" in doubled.found()) == (True, False)
    rebuilt = ledger.detect(leaks.jpeg(leaks.transplanted(bob, code, 6, "median", 1.5)), quick=True)
    assert (rebuilt.found(), rebuilt.accused(), ledger.add_alarms(rebuilt)) == (["bob"], [], [])
    assert "only a lead" in str(rebuilt)
    assert set(ledger.history()["outcome"]) == {"pending"}


def test_a_lead_beside_a_confirmed_copy_is_not_confirmed_with_it():
    lead = Detection((Match("bob", 1e-90, 20), Match("carol", 1, 0)), True)
    sure = Detection((Match("carol", 1e-9, 7), Match("bob", 1, 0)), True, confirmed=True)
    assert detection.joined([lead, sure]).accused() == ["carol"]


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (40, 40)])
def test_a_blank_leak_of_any_size_is_nobodys(ledger, bobs, size):
    assert verdict(ledger.detect(Image.new("RGB", size), quick=True)) == ([], "", None)


def test_a_marked_copy_is_not_marked_again_even_if_turned(ledger, bobs):
    for copy in (ImageOps.scale(bobs["photo"], 0.8).rotate(20), bobs["readings"]):
        with pytest.raises(InputError, match="already carries a mark"):
            ledger.embed(copy, "dave")
    assert "dave" not in ledger.history()["recipient"].tolist()


def test_a_thumbnail_that_drops_the_exif_rotation_is_traced(tmp_path):
    exif, key = Image.Exif(), Key.create(tmp_path / "key")
    exif[0x0112] = 6
    ORIGINALS["photo"].save(tmp_path / "in.jpg", exif=exif)
    embed_file(tmp_path / "in.jpg", tmp_path / "out.jpg", key, "bob")
    with Image.open(tmp_path / "out.jpg") as copy:
        ImageOps.scale(copy, 0.6).save(tmp_path / "leak.jpg")
    assert verdict(detect_file(tmp_path / "leak.jpg", key)) == (["bob"], "confirmed", "in.jpg")


def test_a_ledger_is_private_and_serves_one_key(ledger, bobs, tmp_path):
    assert ledger.path.stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="another key's ledger"):
        Ledger(Key("another"), ledger.path).history()
    with pytest.raises(InputError, match="give the ledger's path"):
        Ledger(KEY)


def test_a_file_that_is_no_ledger_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    database = sqlite3.connect(tmp_path / "database")
    database.execute("CREATE TABLE mine (x)")
    database.close()
    for path in tmp_path.iterdir():
        before = path.read_bytes()
        with pytest.raises(InputError, match=r"cannot use .* as a ledger"):
            Ledger(KEY, path).embed(walk(0), "bob")
        assert path.read_bytes() == before
