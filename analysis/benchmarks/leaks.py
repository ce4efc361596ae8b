"""Random text pages, charts and drawings, and the everyday ways in which a picture leaks."""

import io
import pydoc_data.topics
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from skimage.transform import ProjectiveTransform

Picture, Rng = Image.Image, np.random.Generator
FONTS = ["DejaVuSans", "DejaVuSerif", "DejaVuSansMono", "STIXGeneral", "cmr10", "cmss10"]
BICUBIC, LANCZOS = Image.Resampling.BICUBIC, Image.Resampling.LANCZOS


def page(rng: Rng, width: int | None = None) -> Picture:
    """Set a passage of Python's manual in a random font."""
    width = width or int(rng.integers(600, 1700))
    size = round(width / rng.uniform(45, 75))
    fonts = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    font = ImageFont.truetype(fonts / f"{rng.choice(FONTS)}.ttf", size)
    manual = " ".join(pydoc_data.topics.topics.values())
    passage = manual[rng.integers(len(manual) - 20_000) :][:20_000]
    letters = round(0.8 * width / font.getlength("the same number") * 15)
    lines = textwrap.wrap(" ".join(passage.split()), letters)
    image = Image.new("RGB", (width, round(1.3 * width)), "white")
    shown = lines[: round(rng.uniform(0.4, 1) * width / (1.4 * size))]
    ImageDraw.Draw(image).text((width // 12, width // 10), "\n".join(shown), "black", font)
    return image


def chart(rng: Rng) -> Picture:
    """Plot random data as lines, bars or points."""
    figure = Figure(figsize=(rng.uniform(6, 9), rng.uniform(4, 6)), dpi=rng.choice([100, 150, 200]))
    ax, style = figure.subplots(), rng.integers(3)
    if style == 0:
        ax.plot(rng.normal(size=(rng.integers(10, 200), rng.integers(1, 4))).cumsum(axis=0))
    elif style == 1:
        ax.bar(list("ABCDEFGH"), rng.uniform(10, 1000) * rng.random(8))
    else:
        ax.scatter(*rng.normal(size=(2, rng.integers(30, 300))))
    ax.set(title=f"Results for region {rng.integers(100)}", xlabel="Quarter", ylabel="Revenue")
    ax.grid(rng.random() < 0.5)
    figure.savefig(content := io.BytesIO(), format="png")
    return Image.open(content).convert("RGB")


def drawing(rng: Rng, *, transparent: bool = False) -> Picture:
    """Draw random lines and shapes: in black or in colour, with or without anti-aliasing."""
    size, zoom = rng.integers([500, 400], [1500, 1100]), int(rng.choice([1, 3]))
    image = Image.new("RGBA", tuple((size * zoom).tolist()), (0, 0, 0, 0))
    pen, is_coloured = ImageDraw.Draw(image), rng.random() < 0.5
    for _ in range(rng.integers(12, 40)):
        corners = (size * (rng.uniform(0.15, 0.85, 2) + rng.uniform(-0.15, 0.15, (4, 2)))) * zoom
        box = [*corners.min(axis=0), *corners.max(axis=0)]
        fill = tuple(rng.integers(256, size=3).tolist()) if is_coloured else None
        width, shape = zoom * int(rng.integers(1, 5)), rng.integers(3)
        if shape == 0:
            pen.line(corners.ravel().tolist(), "black", width)
        else:
            (pen.ellipse if shape == 1 else pen.rectangle)(box, fill, "black", width)
    image = image.reduce(zoom)
    return image if transparent else on_white(image)


def small_graphic(rng: Rng) -> Picture:
    """Draw a logo, a signature, a square code or a few lines of text, on one colour."""
    size, zoom = rng.integers([180, 140], [440, 340]), int(rng.choice([1, 3]))
    ground, ink = [("white", "black"), ("#dfe6ee", "navy"), ("#1e1e28", "#eee")][rng.integers(3)]
    image = Image.new("RGB", tuple((size * zoom).tolist()), ground)
    pen, (width, height) = ImageDraw.Draw(image), image.size
    words = ["".join(rng.choice(list("adeiklmnorstu  0123456789"), 28)) for _ in range(9)]
    match rng.integers(4):
        case 0:
            colour = tuple(rng.integers(256, size=3).tolist())
            pen.regular_polygon((width / 4, height / 2, min(image.size) / 5), 5, 10, colour)
            pen.text((width / 2, height / 3), words[0][:6].upper(), ink, font_size=height / 6)
        case 1:
            along = np.linspace(0.15, 0.85, 400)
            waves = 0.1 * np.sin(along[:, None] * rng.uniform(10, 80, 4))
            path = np.column_stack([along + waves[:, 0], 0.5 + waves[:, 1:].sum(axis=1)])
            pen.line((path * image.size).ravel().tolist(), ink, 2 * zoom)
        case 2:
            squares = Image.fromarray(rng.random((25, 25)) > 0.5)
            pen.bitmap((20, 20), squares.resize((min(image.size) - 40,) * 2), ink)
        case _:
            pen.text((width / 20, height / 20), "\n".join(words), ink, font_size=height / 14)
    return image.reduce(zoom)


def on_white(image: Picture) -> Picture:
    """Show a picture as a web page does."""
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def jpeg(image: Picture, quality: int = 75) -> Picture:
    """Save as JPEG, and read back."""
    image.save(content := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(content)


def screenshot(image: Picture, rng: Rng) -> Picture:
    """Show a picture on a phone, between bars and other text."""
    screen = Image.new("RGB", (1170, 2532), str(rng.choice(["black", "white", "#202830"])))
    text = page(rng, 1170)
    screen.paste(text.crop((0, 100, 1170, 330)), (0, 60))
    screen.paste(text.crop((0, 330, 1170, 700)), (0, 2100))
    width = round(min(rng.uniform(0.7, 1) * 1170, 1650 * image.width / image.height))
    shown = image.resize((width, round(width * image.height / image.width)), LANCZOS)
    screen.paste(shown, ((1170 - width) // 2, 1200 - shown.height // 2))
    return screen


def turned_and_halved(image: Picture, rng: Rng) -> Picture:
    """Turn by any angle, and halve each side."""
    fill = str(rng.choice(["black", "white"]))
    turned = image.rotate(rng.uniform(0, 360), BICUBIC, expand=True, fillcolor=fill)
    return turned.resize((turned.width // 2, turned.height // 2), LANCZOS)


def perspective(image: Picture, rng: Rng) -> Picture:
    """Move each corner by up to 8% of the sides."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * image.size
    moved = corners + rng.uniform(-0.08, 0.08, (4, 2)) * image.size
    matrix = ProjectiveTransform.from_estimate(moved, corners).params
    coefficients = (matrix / matrix[2, 2]).ravel()[:8].tolist()
    return image.transform(
        image.size, Image.Transform.PERSPECTIVE, coefficients, BICUBIC, fillcolor="grey"
    )


def stretched(image: Picture, rng: Rng) -> Picture:
    """Lengthen one side by 10%."""
    size = np.rint(image.size * rng.permutation([1, 1.1])).astype(int)
    return image.resize(tuple(size.tolist()), BICUBIC)


def whitened(image: Picture, rng: Rng) -> Picture:
    """Set values over 230 to white, and under 25 to black."""
    return image.point(lambda value: 255 if value > 230 else 0 if value < 25 else value)


def _non_local_means(image: Picture, radius: float) -> Any:
    grey = np.asarray(image.convert("L"))
    noise = grey.astype(float) - cv2.fastNlMeansDenoising(grey, None, 2 + radius, 5, 11)
    return np.asarray(image) - noise[..., None]


# Ways to estimate the picture under a mark, each given a radius in pixels.
SMOOTHERS: dict[str, Callable[[Picture, float], Any]] = {
    "gaussian": lambda image, radius: image.filter(ImageFilter.GaussianBlur(radius)),
    "box": lambda image, radius: image.filter(ImageFilter.BoxBlur(radius)),
    "median": lambda image, radius: cv2.medianBlur(np.asarray(image), 2 * round(radius) + 1),
    "bilateral": lambda image, radius: cv2.bilateralFilter(np.asarray(image), -1, 15, radius),
    "non-local means": _non_local_means,
    "jpeg": lambda image, radius: jpeg(image, round(60 / radius)),
}


def transplanted(
    copy: Picture, onto: Picture, radius: float = 2, smoother: str = "gaussian", gain: float = 1
) -> Picture:
    """Add a copy's grain, which is the copy less a smoothed version, to another picture."""
    grain = gain * (np.asarray(copy, float) - np.asarray(SMOOTHERS[smoother](copy, radius)))
    forged = np.array(onto, float)
    rows, columns = np.minimum(forged.shape, grain.shape)[:2]
    forged[:rows, :columns] += grain[:rows, :columns]
    return Image.fromarray(forged.clip(0, 255).round().astype(np.uint8))


def look_alike(image: Picture, rng: Rng) -> Picture:
    """Replace a small patch, add a line of text, or write in the margin."""
    other, (width, height) = image.copy(), image.size
    pen, (x, y) = ImageDraw.Draw(other), rng.uniform(0.2, 0.6, 2) * image.size
    match rng.integers(3):
        case 0:
            pen.rectangle((x, y, x + width / 12, y + height / 25), "white")
            pen.text((x, y), "7,350", "black", font_size=height / 30)
        case 1:
            pen.text((x, y), "Approved in full", "black", font_size=height / 25)
        case _:
            pen.text((4, 2), "Secret: second draft", "black", font_size=height / 30)
    return other


def side_by_side(*images: Picture) -> Picture:
    """Set pictures in a row, on white."""
    sizes = np.array([image.size for image in images]) + 10
    row = Image.new("RGB", (sizes[:, 0].sum(), sizes[:, 1].max()), "white")
    for image, right, (width, _) in zip(images, sizes[:, 0].cumsum(), sizes, strict=True):
        row.paste(image, (right - width + 5, 5))
    return row


EDITS = [screenshot, turned_and_halved, perspective, stretched, whitened]
