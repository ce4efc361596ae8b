"""What the watermark's tests share."""

from PIL import Image
from skimage import data

from netsim.watermark import Key, detect

KEY = Key("a key for tests")
NAMES = ["alice", "bob", "carol"]


def photo():
    """A small colour picture with odd, unequal sides."""
    return Image.fromarray(data.chelsea()[40:201, 120:323])


def traced(suspect, quick=True):
    return detect(suspect, KEY, NAMES, quick=quick).found()
