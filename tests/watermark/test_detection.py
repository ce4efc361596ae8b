import itertools

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data
from watermark_samples import KEY, NAMES, photo, traced

from netsim import InputError
from netsim.watermark import Key, detect, embed, ring, search, tamper
from netsim.watermark.detection import tail


@pytest.fixture(scope="module")
def copy():
    return embed(photo(), KEY, "bob")


@pytest.mark.parametrize("weights", [[1], [1, 1], [1] * 12, [5, 1, 1, 1, 1], range(1, 13)])
def test_the_tail_bound_covers_every_exact_tail(weights):
    unit = np.array(weights) / np.linalg.norm(weights)
    sums = np.sort(np.abs(np.array(list(itertools.product([-1, 1], repeat=len(unit)))) @ unit))
    exact = 1 - np.arange(len(sums)) / len(sums)
    assert (tail(sums) >= exact - 1e-12).all()


def test_the_pilot_scores_are_plain_correlations_with_the_embedded_pattern():
    grid = ring.pattern(KEY, "bob", np.ones((90, 70)), b"content", tied=False)
    folded = ring.fold(grid[13:, 21:])
    scores = ring.Pilot(KEY).scores(folded)
    whole = ring.Pilot(KEY).scores(ring.fold(grid)).argmax()
    assert scores.argmax() == (whole + 13 * ring.STRIDE + 21) % ring.LENGTH
    aligned = np.roll(folded, scores.argmax())
    own = ring.recipient_scores(KEY, ["bob"], aligned[None])
    # Where the two rings agree the pattern has their sign, and elsewhere it is 0.
    assert own[0, 0] == pytest.approx(np.count_nonzero(grid[13:, 21:]) ** 0.5, rel=1e-4)
    assert scores.max() == pytest.approx(aligned @ ring.shared(KEY)[0], rel=1e-4)


def test_no_grid_of_79_000_cells_reads_a_sign_twice():
    down = np.arange(1, 79_000)
    ahead = down * ring.STRIDE % ring.LENGTH
    across = np.minimum(ahead, ring.LENGTH - ahead)
    assert ((down + 1) * (across + 1)).min() > 79_000


@pytest.mark.parametrize("marked", [False, True])
def test_innocent_names_score_as_standard_normals(copy, marked):
    aligned = search.Search(copy if marked else photo(), KEY, quick=True).aligned
    scores = ring.recipient_scores(KEY, [str(number) for number in range(1000)], aligned[:1])
    assert np.mean(scores**2) == pytest.approx(1, abs=0.15)


def test_p_values_hold_under_wrong_keys():
    marked = embed(np.sin(np.arange(2000) / 30), KEY, "bob")
    least = [detect(marked, Key(str(n)), NAMES).matches[0].p_value for n in range(30)]
    assert np.mean(np.less(least, 0.3)) < 0.3
    assert 0.001 < min(least) < 0.5


def test_p_values_grow_with_the_names_tried_and_repeats_do_not_count(copy):
    corner = copy.crop((0, 0, 100, 100))
    alone, among = (detect(corner, KEY, names).matches for names in ("bob", NAMES * 2))
    assert [len(alone), len(among), among[0].recipient] == [1, 3, "bob"]
    assert among[0].p_value / alone[0].p_value == pytest.approx(3)


def test_a_name_is_the_same_in_either_unicode_form():
    marked = embed(photo(), KEY, "Zo\u00eb")
    assert detect(marked, KEY, ["Zoe\u0308", "Zoe", "zo\u00eb"]).found() == ["Zoe\u0308"]


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param(lambda image: image.crop((31, 17, 190, 150)), id="cropped"),
        pytest.param(lambda image: ImageOps.expand(image, (9, 30, 4, 0)), id="framed"),
        pytest.param(lambda image: image.convert("L"), id="grey"),
        pytest.param(lambda image: np.asarray(image) / 255, id="floats"),
        pytest.param(ImageOps.invert, id="inverted"),
        pytest.param(ImageOps.mirror, id="mirrored"),
        pytest.param(lambda image: image.rotate(90, expand=True), id="turned"),
        pytest.param(lambda image: image.rotate(-2.7, Image.Resampling.BICUBIC), id="tilted"),
        pytest.param(lambda image: ImageOps.scale(image, 0.63), id="shrunk"),
        pytest.param(lambda image: ImageOps.scale(image, 1.7).crop((9, 20, 320, 260)), id="zoomed"),
    ],
)
def test_everyday_edits_leave_the_mark(copy, edit):
    assert traced(edit(copy), quick=False) == ["bob"]


def test_the_longest_search_finds_nothing_in_an_original():
    assert traced(photo(), quick=False) == []


def test_a_piece_of_a_large_picture_is_traced():
    marked = embed(data.retina()[..., 1], KEY, "bob")
    assert traced(marked[301:802, 403:950]) == ["bob"]


def test_a_marked_copy_is_not_marked_again(copy):
    for marked in (copy, copy.crop((31, 17, 190, 150)), embed(np.arange(5000.0), KEY, "bob")):
        with pytest.raises(InputError, match="already carries a mark"):
            embed(marked, KEY, "carol")


def test_colluders_are_all_named(copy):
    leak = tamper(copy, "average", 2, others=[embed(photo(), KEY, "alice")])
    assert set(traced(leak)) == {"alice", "bob"}


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (40, 40)])
def test_a_blank_picture_of_any_size_accuses_no_one(size):
    assert detect(Image.new("RGB", size), KEY, NAMES).matches[0].p_value == 1


@pytest.mark.parametrize("names", [[], [" "], [7]])
def test_names_must_be_given_as_text(copy, names):
    with pytest.raises(InputError, match="name"):
        detect(copy, KEY, names)
