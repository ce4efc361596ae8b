import numpy as np
import pytest
from watermark_samples import KEY, photo, traced

from netsim import InputError
from netsim.watermark import embed


def walk(*shape):
    return np.random.default_rng(0).normal(size=shape).cumsum(axis=0)


@pytest.mark.parametrize(
    "array",
    [
        walk(5000),
        walk(5000)[None],
        walk(2000, 3).T,
        walk(800, 4, 5).astype(np.float32),
        (walk(5000) * 100).astype(">i2"),
        np.random.default_rng(0).normal(size=(300, 300)),
        np.asarray(photo()) / 255,
        np.asarray(photo()),
        np.asarray(photo())[..., :1],
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_an_array_keeps_its_shape_type_and_range(array):
    before = array.copy()
    marked = embed(array, KEY, "bob")
    assert (marked.shape, marked.dtype) == (array.shape, array.dtype)
    peak = 255 if array.dtype == np.uint8 else float(np.ptp(array))
    assert np.mean((marked - array.astype(float)) ** 2) <= peak**2 / 10**4.2
    assert np.array_equal(array, before)
    assert [traced(marked), traced(array)] == [["bob"], []]


def test_each_column_is_marked_to_its_own_scale():
    table = walk(4000, 5) * [1e-6, 1, 1e9, 0, 1]
    table[:, 4] = table[:, 4] > 0
    spread = np.ptp(table, axis=0)
    table[7, 1] = -99_999
    change = np.abs(embed(table, KEY, "bob") - table).max(axis=0)
    assert (change <= [0.012, 0.05, 0.012, 0, 0.012] * spread).all()


def test_whole_number_codes_and_gaps_stay_as_they_are():
    counts = np.column_stack([walk(5000) * 100, np.arange(5000) % 7]).astype(int)
    assert np.array_equal(embed(counts, KEY, "bob")[:, 1], counts[:, 1])
    gappy = walk(5000, 3)
    gappy[::97, 0], gappy[5, 1], gappy[:, 2] = np.nan, -np.inf, np.nan
    marked, gaps = embed(gappy, KEY, "bob"), ~np.isfinite(gappy)
    assert np.array_equal(marked[gaps], gappy[gaps], equal_nan=True)
    assert np.isfinite(marked[~gaps]).all()


def test_a_slice_in_other_units_with_noise_is_traced():
    leak = embed(walk(6000, 6), KEY, "bob")[1234:5000, 2:5]
    leak += np.random.default_rng(1).normal(0, 2, leak.shape)
    assert traced((leak * [1.8, 1000, 0.01] + 32).round(3)) == ["bob"]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (walk(20), "could not be detected"),
        (np.ones((100, 100)), "could not be detected"),
        (np.full(100, np.nan), "could not be detected"),
        (np.arange(9000) % 3, "could not be detected"),
        (np.empty((0, 3)), "0 values"),
        (np.broadcast_to(0.0, (5000, 5000)), "16,000,000"),
        (np.broadcast_to(np.uint8(0), (9000, 9000)), "64,000,000"),
        (np.arange(100) + 2**60, "leave those columns out"),
        (np.array(["a", "b"]), "integers and floats"),
        (np.ma.masked_less(walk(100), 0), "not MaskedArray"),
        ([1.0, 2.0], "not list"),
    ],
)
def test_what_cannot_carry_a_mark_is_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        embed(array, KEY, "bob")


def test_a_stronger_mark_fits_where_a_faint_one_does_not():
    noise = np.random.default_rng(0).normal(size=5000)
    with pytest.raises(InputError, match="stronger mark with psnr 30"):
        embed(noise, KEY, "bob")
    assert traced(embed(noise, KEY, "bob", psnr=30)) == ["bob"]
