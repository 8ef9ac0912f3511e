"""Checkpoints, keys, exports, tokens and secrets that have been through Windows."""

from pathlib import Path

import pytest

from jobledger import BadInput, JobSpec, Refused
from jobledger.adapters.worker import access, secrets


def saved(name, text, encoding="utf-8-sig"):
    Path(name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    return name


def test_checkpoints_and_keys_are_read_the_same(ledger):
    ledger.submit(JobSpec(command="true"))
    first = ledger.checkpoint()
    key = saved("key", Path("../home/checkpoint.key").read_text())
    assert ledger.checkpoint(key).public_key == first.public_key
    public = [saved("public", first.public_key + "\n")]
    assert ledger.verify(saved("kept", first.to_json() + "\n\n"), public_keys=public).checkpointed
    with pytest.raises(BadInput, match="kept is not UTF-8"):
        ledger.verify(saved("kept", first.to_json(), "utf-16"))


def test_an_export_says_what_was_done_to_it(ledger, cli):
    ledger.submit(JobSpec(command="true"))
    ledger.export("export")
    text = Path("export").read_bytes()
    for data, said in [
        (text.replace(b"\n", b"\r\n"), "carriage return"),
        (b"\xef\xbb\xbf" + text, "byte-order mark"),
        (text + b"\n", "is blank"),
    ]:
        Path("export").write_bytes(data)
        assert said in cli("verify", "--export", "export", status=1).stdout


@pytest.mark.parametrize("read", [access._token, lambda _: secrets.resolve(".", "A")])
def test_a_token_or_a_secret_is_read_the_same(workdir, read):
    Path("secrets").mkdir()
    assert read(saved("secrets/A", "pässword\n")) == "pässword"
    with pytest.raises(Refused, match="is not UTF-8"):
        read(saved("secrets/A", "pässword\n", "utf-16"))
