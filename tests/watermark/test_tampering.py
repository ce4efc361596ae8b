import numpy as np
import pytest
from skimage import data
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from watermark_samples import KEY, photo, traced

from netsim import InputError
from netsim.watermark import detect, embed, psnr, similarity, tamper, tampering_curve


@pytest.mark.parametrize("name", ["astronaut", "camera", "grass"])
def test_one_of_100_is_named_after_heavy_tampering(name):
    original, names = getattr(data, name)(), [str(number) for number in range(100)]
    copy = embed(original, KEY, "42")
    assert peak_signal_noise_ratio(original, copy) >= 42
    steps = [("jpeg", 15), ("noise", 40), ("blur", 2), ("rescale", 0.5)]
    leaks = [*(tamper(copy, *step) for step in steps), tamper(copy[37:421, 71:455], "jpeg", 30)]
    assert [detect(leak, KEY, names).found() for leak in leaks] == [["42"]] * 5


def test_no_multiple_of_the_estimated_mark_cancels_it():
    copy = embed(data.camera()[100:400, 100:400], KEY, "bob")
    for strength in np.arange(1.2, 2.7, 0.2):
        assert traced(tamper(copy, "estimate", strength)) == ["bob"]


def test_the_estimate_does_take_out_much_of_a_smooth_pictures_mark():
    original = data.moon()[:200, :200]
    copy = embed(original, KEY, "bob")
    assert psnr(original, tamper(copy, "estimate", 1)) > psnr(original, copy) + 1.5


def test_one_recipients_packets_do_not_share_a_mark_to_average():
    packets = [np.full((128, 128), grey, np.uint8) for grey in range(100, 104)]
    marks = [(embed(packet, KEY, "bob") - packet.astype(float)).ravel() for packet in packets]
    assert np.abs(np.corrcoef(marks) - np.eye(4)).max() < 0.1


def test_each_tampering_has_the_strength_it_claims():
    grey = np.full((200, 200), 128, np.uint8)
    assert tamper(grey, "noise", 20).std() == pytest.approx(20, rel=0.02)
    assert tamper(grey, "crop", 0.25).size / grey.size == pytest.approx(0.75, abs=0.01)
    assert (tamper(grey, "average", 2, others=[grey + 10, grey * 0]) == 133).all()
    line = grey * 0
    line[:, 100] = 255
    spread = np.average((np.arange(200) - 100) ** 2, weights=tamper(line, "blur", 2)[0]) ** 0.5
    assert spread == pytest.approx(2, rel=0.03)


def test_quality_measures_agree_with_scikit_image():
    original = data.coins()
    leak = tamper(original, "jpeg", 10)
    assert psnr(original, leak) == pytest.approx(peak_signal_noise_ratio(original, leak))
    assert similarity(original, leak) == pytest.approx(structural_similarity(original, leak))


def test_a_curve_trades_detection_for_quality():
    steps, done = {"none": [0], "noise": [10, 200], "crop": [0.5], "average": [2]}, []
    curve = tampering_curve([photo()], KEY, steps, recipients=5, repeats=2, progress=done.append)
    assert curve["tampering"].tolist() == ["none", "noise", "noise", "crop", "average"]
    assert curve["detection"].tolist() == [1, 1, 0, 1, 1]
    assert (curve["false_alarm"].max(), set(curve["trials"]), done[-1]) == (0, {2}, 1)
    untouched, light, heavy, cropped, averaged = curve["quality"]
    assert 1 > averaged > untouched > light > heavy > 0
    assert cropped == pytest.approx(untouched / 2, abs=0.01)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: tamper(photo(), "JPG", 10), "did you mean 'jpeg'"),
        (lambda: tamper(photo(), "crop", 25), "from 0 to 0.99"),
        (lambda: tamper(photo(), "noise", np.nan), "from 0"),
        (lambda: tamper(photo(), "average", 3), "needs 2"),
        (lambda: tamper(np.zeros(100), "noise", 1), "expected a picture"),
        (lambda: psnr(photo(), photo().convert("L")), "same size and colour mode"),
        (lambda: embed(photo(), KEY, "bob", psnr=np.nan), "psnr must be"),
        (lambda: tampering_curve([], KEY), "needs a picture"),
    ],
)
def test_mistakes_are_explained(mistake, cause):
    with pytest.raises(InputError, match=cause):
        mistake()
