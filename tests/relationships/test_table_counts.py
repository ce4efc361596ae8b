"""Table mathematics against enumeration and published counts."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import netsim

PUBLISHED = [
    ([3, 2, 2], [1, 4, 2], 16),
    ([50, 104, 51], [46, 99, 60], 1_268_792),
    ([10, 62, 13, 11, 39], [65, 25, 45], 239_382_173),
    ([6] * 6, [6] * 6, 602_351_808_741),
    ([220, 215, 93, 64], [108, 286, 71, 127], 1_225_914_276_768_514),
]
small_tables = arrays(
    int, st.tuples(st.integers(1, 3), st.integers(1, 3)), elements=st.integers(0, 2)
)


def every_table(rows, columns):
    cells = list(itertools.product(*(range(most + 1) for most in columns)))
    lines = [[line for line in cells if sum(line) == row] for row in rows]
    tables = np.array(list(itertools.product(*lines)))
    return tables[(tables.sum(axis=1) == columns).all(axis=1)]


@pytest.mark.parametrize(("rows", "columns", "count"), PUBLISHED[:4])
def test_exact_counts_are_the_published_ones(rows, columns, count):
    assert netsim.count_tables(rows, columns) == count


@given(small_tables)
def test_counts_zero_shares_and_forced_cells_agree_with_enumeration(table):
    sums = table.sum(axis=1), table.sum(axis=0)
    tables = every_table(*sums)
    assert netsim.count_tables(*sums) == len(tables)
    np.testing.assert_allclose(netsim.zero_shares(*sums), (tables == 0).mean(axis=0))
    np.testing.assert_array_equal(netsim.forced_cells(*sums), tables.min(axis=0))


@given(small_tables, st.sampled_from(["guided", "paper"]), st.booleans())
def test_samples_keep_the_sums_and_estimate_the_count(table, proposal, shuffle):
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    sample = netsim.sample_tables(rows, columns, 2000, proposal=proposal, shuffle=shuffle)
    assert sample.tables.min() >= 0
    assert (sample.tables.sum(axis=2) == rows).all()
    assert (sample.tables.sum(axis=1) == columns).all()
    exact = netsim.count_tables(rows, columns)
    assert sample.count == pytest.approx(exact, rel=4.5 * sample.relative_error + 1e-9)


@pytest.mark.parametrize(("rows", "columns", "count"), PUBLISHED[1:])
def test_stated_errors_cover_the_published_counts(rows, columns, count):
    samples = [netsim.sample_tables(rows, columns, 500, seed=seed) for seed in range(100)]
    scores = np.array([(each.count / count - 1) / each.relative_error for each in samples])
    assert abs(scores.mean()) < 0.4
    assert 0.75 < scores.std() < 1.25


@pytest.mark.parametrize("proposal", ["guided", "paper"])
def test_weighted_zero_shares_are_within_their_errors(proposal):
    sums = [5, 3, 8, 2], [4, 4, 9, 1]
    sample = netsim.sample_tables(*sums, 20_000, proposal=proposal)
    misses = np.abs(sample.zero_shares - netsim.zero_shares(*sums)) / sample.zero_share_errors
    assert misses.max() < 4
    assert misses.mean() > 0.3


def test_shuffling_alone_does_not_make_the_papers_sample_uniform():
    sums = [5, 3, 8, 2], [4, 4, 9, 1]
    tables = netsim.sample_tables(*sums, 20_000, proposal="paper", shuffle=True).tables
    assert np.abs((tables == 0).mean(axis=0) - netsim.zero_shares(*sums)).max() > 0.03


def test_weights_stay_useful_on_a_large_round():
    sample = netsim.sample_tables([30] * 50, [30] * 50, 500)
    # Canfield and McKay's asymptotic count of tables whose sums are all alike.
    expected = 100 * math.log(math.comb(79, 30)) - math.log(math.comb(3999, 1500)) + 0.5
    assert sample.log_count == pytest.approx(expected, abs=0.3)
    assert sample.effective_size > 100
    with pytest.raises(netsim.InputError, match="use log_count"):
        _ = sample.count


def test_a_count_out_of_reach_is_refused():
    with pytest.raises(netsim.InputError, match="estimate with sample_tables"):
        netsim.count_tables([10**7] * 3, [10**7] * 3)


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([1, 2], [4], "one total"),
        ([-1, 2], [1], "none negative"),
        ([0.5, 0.5], [1], "whole numbers"),
        ([], [], "whole numbers"),
        ("ab", [1], "whole numbers"),
        ([math.inf], [math.inf], "at most"),
    ],
)
def test_bad_sums_are_named(rows, columns, message):
    for function in (netsim.count_tables, netsim.zero_shares, netsim.sample_tables):
        with pytest.raises(netsim.InputError, match=message):
            function(rows, columns)
