import pytest

from domain.audit.checkpoints import Checkpoint, Signer, VerifierKey, opened
from domain.audit.findings import Unverified

SIGNER, OTHER = Signer("a/log", bytes(32)), Signer("a/log", bytes(range(32)))
ROOT = bytes(range(32))
NOTE = SIGNER.sign(7, ROOT)


def test_a_note_opens_with_its_key_beside_a_witness_signature():
    witnessed = NOTE + OTHER.sign(7, ROOT).partition("\n\n")[2]

    assert opened(witnessed, [VerifierKey.parse(str(SIGNER.key))]) == Checkpoint("a/log", 7, ROOT)


@pytest.mark.parametrize(
    ("note", "cause"),
    [
        ("", "not a checkpoint"),
        (NOTE.partition("—")[0], "not a checkpoint"),
        (NOTE.replace("\n7\n", "\n07\n"), "not a checkpoint"),
        (NOTE.replace("\n7\n", "\n8\n"), "signature is wrong"),
        (NOTE[:-10], "not signed by"),
        (OTHER.sign(7, ROOT), "not signed by"),
        (SIGNER.sign(7, ROOT, " evidence"), "It is about"),
    ],
)
def test_any_other_note_is_refused(note, cause):
    with pytest.raises(Unverified, match=cause):
        opened(note, [SIGNER.key])


def test_a_damaged_key_is_refused():
    with pytest.raises(Unverified, match="damaged"):
        VerifierKey.parse(str(SIGNER.key).replace("a/log", "b/log"))
