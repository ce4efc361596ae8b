import contextlib
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from skimage.metrics import peak_signal_noise_ratio
from watermark_samples import KEY, NAMES, photo, traced

from netsim import InputError
from netsim.watermark import detect_file, embed, embed_file

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def in_mode(mode):
    if mode in ("I;16", "I;16B", "I", "F"):
        kind = {"I;16": "<u2", "I;16B": ">u2", "I": "i4", "F": "f4"}[mode]
        return Image.fromarray((np.asarray(photo().convert("F")) * 16).astype(kind))  # 12 bits
    image = photo().quantize() if mode == "P" else photo().convert(mode)
    if mode.endswith("A"):
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    return image


@pytest.fixture
def round_trip(tmp_path, tmp_path_factory):
    """Save a picture and mark the file. Gives both files, opened."""

    ledger = tmp_path_factory.mktemp("ledger") / "ledger"

    def run(image, suffix, out=None, **options):
        source, target = tmp_path / f"in.{suffix}", tmp_path / f"out.{out or suffix}"
        image.save(source, **options)
        embed_file(source, target, KEY, "bob", ledger=ledger)
        result = detect_file(target, KEY, NAMES, ledger=ledger)
        assert (result.found(), result.confirmed) == (["bob"], True)
        return (Image.open(io.BytesIO(path.read_bytes())) for path in (source, target))

    return run


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        *(("png", mode) for mode in ("L", "LA", "RGB", "RGBA", "P", "I;16")),
        *(("JPG", mode) for mode in ("L", "RGB", "CMYK")),
        *(("tif", mode) for mode in ("CMYK", "I;16", "I", "F")),
        ("webp", "RGBA"),
        ("gif", "P"),
        ("bmp", "RGB"),
    ],
)
def test_size_mode_alpha_and_profile_survive_at_42_db(round_trip, suffix, mode):
    before, after = round_trip(in_mode(mode), suffix, icc_profile=PROFILE)
    assert (after.size, after.mode, after.format) == (before.size, before.mode, before.format)
    assert after.info.get("icc_profile") == before.info.get("icc_profile")
    if mode == "P":
        assert after.getpalette() == before.getpalette()
        before, after = before.convert("RGB"), after.convert("RGB")
    old, new = np.asarray(before, float), np.asarray(after, float)
    if mode.endswith("A"):
        assert np.array_equal(old[..., -1], new[..., -1])
        old, new = old[..., :-1], new[..., :-1]
    peak = np.ptp(old) if mode[0] in "IF" else 255
    assert 42 <= peak_signal_noise_ratio(old, new, data_range=peak) < 44


@pytest.mark.parametrize(
    ("suffix", "mode", "clear"),
    [
        ("png", "L", 120),
        ("png", "RGB", photo().getpixel((50, 50))),
        ("png", "I;16", in_mode("I;16").getpixel((50, 50))),
        ("png", "P", bytes([0, 90, 200] * 10)),
        ("gif", "P", 40),
    ],
)
def test_transparent_colours_stay_on_the_same_pixels(round_trip, suffix, mode, clear):
    files = round_trip(in_mode(mode), suffix, transparency=clear)
    old, new = (
        np.asarray(image) != image.info["transparency"]
        if mode == "I;16"
        else np.asarray(image.convert("RGBA"))[..., 3]
        for image in files
    )
    assert old.min() == 0
    assert np.array_equal(old, new)


@pytest.mark.parametrize(
    ("suffix", "out", "orientation"),
    [
        *(("png", "png", n) for n in range(2, 9)),
        ("jpg", "jpg", 6),
        ("jpg", "tif", 8),
        ("tif", "tif", 6),
    ],
)
def test_a_picture_is_shown_the_same_way_up(round_trip, suffix, out, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    before, after = map(ImageOps.exif_transpose, round_trip(photo(), suffix, out, exif=exif))
    assert peak_signal_noise_ratio(np.asarray(before), np.asarray(after)) >= 42
    assert traced(np.asarray(after)) == ["bob"]


def test_a_key_with_no_file_marks_as_embed_does_and_keeps_no_ledger(tmp_path):
    photo().save(tmp_path / "in.png")
    embed_file(tmp_path / "in.png", tmp_path / "out.png", KEY, "bob")
    with Image.open(tmp_path / "out.png") as copy:
        assert copy.tobytes() == embed(photo(), KEY, "bob").tobytes()
    assert len(list(tmp_path.iterdir())) == 2


def test_big_endian_16_bit_samples_keep_their_values(round_trip):
    before, after = (np.asarray(image, int) for image in round_trip(in_mode("I;16B"), "tif"))
    assert peak_signal_noise_ratio(before, after, data_range=np.ptp(before)) >= 42


def test_a_hot_pixel_does_not_set_the_strength(round_trip):
    image = in_mode("I;16")
    image.putpixel((5, 5), 65_535)
    before, after = (np.asarray(image, int) for image in round_trip(image, "png"))
    assert peak_signal_noise_ratio(before, after, data_range=4095) >= 39


def test_no_unmarked_preview_rides_along(round_trip, tmp_path):
    photo().resize((40, 30)).save(preview := io.BytesIO(), "JPEG")
    exif = Image.Exif()
    exif[0x8298] = "all rights reserved"
    exif.get_ifd(0x8769)[0x927C] = preview.getvalue()
    hidden = {
        "exif": exif.tobytes() + preview.getvalue(),
        "xmp": b"<preview/>",
        "comment": "preview",
    }
    _, after = round_trip(
        photo(),
        "jpg",
        format="MPO",
        save_all=True,
        append_images=[photo()],
        dpi=(300, 300),
        **hidden,
    )
    assert (tmp_path / "in.jpg").read_bytes().count(b"\xff\xd8\xff") > 2
    written = (tmp_path / "out.jpg").read_bytes()
    assert written.count(b"\xff\xd8\xff") == 1
    assert b"preview" not in written
    assert (dict(after.getexif()), after.info["dpi"]) == ({0x8298: exif[0x8298]}, (300, 300))


def test_a_png_keeps_its_gamma_and_loses_its_text(round_trip):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 55_556))
    chunks.add(b"cHRM", struct.pack(">8I", *range(30_000, 38_000, 1000)))
    chunks.add(b"sRGB", b"\x01")
    chunks.add_text("thumbnail", "...")
    before, after = round_trip(photo(), "png", pnginfo=chunks)
    assert {**after.info, "thumbnail": "..."} == before.info


@pytest.mark.parametrize(
    ("mode", "options", "out", "cause"),
    [
        ("RGBA", {}, "jpg", "JPEG cannot hold"),
        ("RGB", {}, "gif", "lose its colour mode"),
        ("RGB", {"icc_profile": PROFILE}, "bmp", "lose its colour profile"),
        ("L", {"transparency": 120}, "jpg", "lose its transparency"),
        ("RGB", {}, "pdf", "suffix"),
        ("RGB", {}, "npy", "must not"),
        ("1", {}, "png", "colour mode 1"),
        ("RGB", {"save_all": True, "append_images": [photo().rotate(9)]}, "png", "several frames"),
    ],
)
def test_what_would_be_lost_is_refused(round_trip, tmp_path, mode, options, out, cause):
    with pytest.raises(InputError, match=cause):
        round_trip(in_mode(mode), "png", out, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in.png"]


@pytest.mark.parametrize(
    "image", [photo().resize((8, 8)), photo().quantize(2), Image.new("RGBA", (200, 200))]
)
def test_a_picture_that_cannot_carry_a_mark_is_refused(round_trip, image):
    with pytest.raises(InputError, match=r"in\.png: .* could not be detected"):
        round_trip(image, "png")


def test_a_faint_copy_is_given_out_only_if_it_can_be_traced(tmp_path):
    names = []
    for number, side in enumerate(range(90, 160, 3)):
        source, copy, ledger = (tmp_path / f"{number}{end}" for end in (".png", "b.png", ".ledger"))
        photo().crop((0, 0, side, side)).quantize(2 + number % 3).save(source)
        with contextlib.suppress(InputError):
            embed_file(source, copy, KEY, "bob", ledger=ledger)
        if copy.exists():
            names.append(detect_file(copy, KEY, NAMES, ledger=ledger).found())
    assert 2 < len(names) == names.count(["bob"])


def png(width, height, bits):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + zlib.crc32(content).to_bytes(4)

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(bytes(25 * 4)))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("in.png", png(4, 4, 16), "16-bit colour"),
        ("in.png", png(10_000, 10_000, 8), "64,000,000"),
        ("in.png", png(90_000, 90_000, 8), "64,000,000"),
        ("in.png", png(400, 400, 8)[:-12], "damaged"),
        ("in.png", b"", "not a PNG"),
        ("in.npy", b"1,2,3\n", "damaged"),
    ],
)
def test_an_unusable_file_is_named_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        embed_file(tmp_path / name, tmp_path / f"out-{name}", KEY, "bob")


def test_pickled_arrays_are_not_loaded(tmp_path):
    np.save(tmp_path / "in.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="unsupported"):
        detect_file(tmp_path / "in.npy", KEY, NAMES)
