"""Keyed, invisible marks that tell which recipient's copy of a picture, array or table leaked."""

from netsim.watermark.curves import tampering_curve
from netsim.watermark.detection import Detection, Match
from netsim.watermark.files import detect_file, embed_file
from netsim.watermark.keys import Key
from netsim.watermark.ledger import Ledger, detect, embed
from netsim.watermark.quality import psnr, similarity
from netsim.watermark.tampering import tamper

__all__ = [
    "Detection",
    "Key",
    "Ledger",
    "Match",
    "detect",
    "detect_file",
    "embed",
    "embed_file",
    "psnr",
    "similarity",
    "tamper",
    "tampering_curve",
]
