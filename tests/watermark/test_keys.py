import os

import pytest
from watermark_samples import photo

from netsim import InputError
from netsim.watermark import Key, detect, embed


@pytest.mark.parametrize(
    "saved", [b"one\ntwo", b"one\ntwo\n", b"one\r\ntwo\r\n\r\n", b"\xef\xbb\xbf one\rtwo "]
)
def test_a_key_file_gives_the_same_key_however_it_was_saved(tmp_path, saved):
    (tmp_path / "key").write_bytes(saved)
    assert {Key.load(tmp_path / "key")} == {Key("one\ntwo")}
    assert Key.load(tmp_path / "key") != Key("onetwo")


def test_a_binary_key_file_is_read_whole(tmp_path):
    (tmp_path / "key").write_bytes(b"\xff\x00\xfe\x01")
    assert Key.load(tmp_path / "key") != Key(b"\xff\x00\xfe\x02")


@pytest.mark.parametrize(("saved", "cause"), [(b" \r\n", "empty"), (b"x" * 70_000, "over 65,536")])
def test_what_cannot_be_a_key_file_is_refused(tmp_path, saved, cause):
    (tmp_path / "wrong").write_bytes(saved)
    with pytest.raises(InputError, match=f"wrong: .*{cause}"):
        Key.load(tmp_path / "wrong")


def test_a_new_key_file_is_random_private_and_never_replaced(tmp_path):
    key = Key.create(tmp_path / "key")
    with pytest.raises(InputError, match="exists"):
        Key.create(tmp_path / "key")
    assert Key.load(tmp_path / "key") == key != Key.create(tmp_path / "other")
    assert os.name == "nt" or (tmp_path / "key").stat().st_mode & 0o777 == 0o600


def test_the_secret_is_never_shown():
    secret = "5ec2e7" * 10
    assert f"{Key(secret)} {Key(secret)!r}" == "Key(<hidden>) Key(<hidden>)"
    for mistake in (
        lambda: Key.load(secret),
        lambda: embed(photo(), secret, "bob"),
        lambda: detect(photo(), secret, "bob"),
    ):
        with pytest.raises(InputError) as raised:
            mistake()
        assert "5ec2e7" not in str(raised.value)


def test_a_files_name_is_not_taken_for_the_secret(tmp_path):
    Key.create(path := tmp_path / "secret.key")
    for slip in (path, str(path), 1234):
        with pytest.raises(InputError, match=r"Key\.load"):
            Key(slip)
