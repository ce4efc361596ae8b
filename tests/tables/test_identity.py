"""Logs in which several columns, or several readings of a comma, could say who someone is."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netsim import InputError
from netsim.trace.tables.logs import read_log


@pytest.fixture
def read(tmp_path):
    def pairs(header, *rows):
        lines = [f"Time\t{header}", *(f"{time}\t{row}" for time, row in enumerate(rows))]
        (path := tmp_path / "log.tsv").write_text("\n".join(lines).replace("|", "\t"))
        log = read_log(path)
        return " ".join(log["sender"] + ">" + log["receiver"])

    return pairs


@pytest.mark.parametrize(
    ("table", "meant"),
    [
        (["From|Recipients|To", "a@x|2|b@x;c@x"], "a@x>b@x a@x>c@x"),
        (["From|Recipients|To", "7|2|8;9", "8|1|7"], "7>8 7>9 8>7"),
        (["From|# Recipients|To", "ann|1|bo"], "ann>bo"),
        (["From|Recipient|To", "a@x|1|b@x"], "a@x>b@x"),
        (["From|Recipients|To", "a@x|b@x;c@x|b@x"], "a@x>b@x a@x>c@x"),
        (["From|Recipients", "7|1"], "7>1"),
        (["From|From Email|To", "Al|a@x|c@x", "Al|b@x|c@x"], "a@x>c@x b@x>c@x"),
        (["From|From Email|To", "Al|a@x|Bo", "Bo|b@x|Al"], "a@x>b@x b@x>a@x"),
        (["From|To|To Email", "Al|Bo; Cy|b@x;c@x", "Bo|Al|a@x"], "a@x>b@x a@x>c@x b@x>a@x"),
        (["From|To|To Email", "a@x|Bo|b@x", "a@x|Bo|c@x", "a@x|Di|"], "a@x>b@x a@x>c@x a@x>Di"),
        (["From|To|Cc|Cc Address", "a@x|b@x|Cy|c@x"], "a@x>b@x a@x>c@x"),
        (["Sender|Sender ID|To|To ID", "Al|1|Cy|3", "Al|2|Cy|4"], "1>3 2>4"),
        (["Sender|Sender Email|Receiver", "1|a@x|2"], "1>2"),
        (["Sender|Source ID|Receiver", "al|5|bo"], "al>bo"),
        (["From|To", "bo|bo, Cy <cy@x>"], "bo>bo bo>cy@x"),
        (["From|To", "a@x|bo, Cy <cy@x>", "a@x|bo"], "a@x>bo a@x>cy@x a@x>bo"),
        (["From|To", "Bo Li <b@x>|Bo Li, Cy Oz <c@x>"], "b@x>b@x b@x>c@x"),
        (["From|To", "a@x|Lee, Ann <b@x>, de Vries, Jo <c@x>"], "a@x>b@x a@x>c@x"),
        (["From|To", "Lee|Lee, Ann <ann.lee@x>"], "Lee>ann.lee@x"),
        (["From|To", "a@x|bo, Cy <c@x>;"], "a@x>c@x"),
    ],
)
def test_people_are_read_from_what_tells_them_apart(read, table, meant):
    assert read(*table) == meant


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (["From|Recipients", "a@x|2"], "a count of people"),
        (["From|To", "a@x|bo, Cy <cy@x>"], "one name or several"),
        (["From|To", "Bo|Bo, Cy <cy@x>"], "one name or several"),
        (["From|To", "a@x|Bo Li, Cy Oz <c@x>"], "one name or several"),
    ],
)
def test_what_stays_open_is_asked_about(read, table, reason):
    with pytest.raises(InputError, match=reason):
        read(*table)


PLAIN = ["7", "10.0.0.1", "ann", "NA", "Ann Lee", "a@x.org", "-"]
NEARLY = ["7.0", "7.00", "7 7", " ann", "ann ", "A@x.org", "a@x@y", "@x", "", "unlisted-recipients"]


@settings(max_examples=120)
@given(st.tuples(*[st.sampled_from(2 * PLAIN + NEARLY)] * 3))
def test_plain_names_are_read_as_the_parser_would_read_them(names):
    def read(**more):
        log = {"time": [0, 1, 2], "from": ["skipped", *names[:1] * 2], "to": ["A@b", *names[1:]]}
        try:
            return read_log(pd.DataFrame(log | more)[1:]).to_numpy().tolist()
        except InputError as error:
            return str(error)

    assert read() == read(cc="")  # a second list of people is always parsed
