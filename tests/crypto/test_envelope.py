import numpy as np
import pytest

from fleetveil.crypto.envelope import Context, Direction, Rejected, Verifier, overhead_bytes, seal
from fleetveil.crypto.keys import KemKeys, KeyStreams, unwrap, wrap
from fleetveil.crypto.signatures import scheme

SCHEME = scheme("ML-DSA-44")
KEYS = {party: SCHEME.generate() for party in (-1, 0, 1)}
UPLOAD = Context(Direction.UP, phase=1, group=0, round=7, sender=0, recipient=-1)


@pytest.fixture
def verifier():
    return Verifier(SCHEME.verify, SCHEME.signature_bytes, {party: key.public for party, key in KEYS.items()})


def test_an_authentic_object_opens_once(verifier):
    sealed = seal(KEYS[0], UPLOAD, b"update")
    assert len(sealed) == len(b"update") + 19 + 2420  # The header, and the signature of FIPS 204.
    assert overhead_bytes(SCHEME) == 19 + 2420
    assert verifier.open(UPLOAD, sealed) == b"update"
    with pytest.raises(Rejected, match="replayed"):
        verifier.open(UPLOAD, sealed)


def test_changing_any_byte_of_header_or_payload_is_noticed(verifier):
    sealed = seal(KEYS[0], UPLOAD, b"update")
    for at in [*range(len(sealed) - SCHEME.signature_bytes), len(sealed) - 100]:
        with pytest.raises(Rejected, match="forged"):
            verifier.open(UPLOAD, sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :])


@pytest.mark.parametrize(
    ("signer", "change", "reason"),
    [
        (1, {}, "forged"),
        (1, {"sender": 1}, "misdirected"),
        (0, {"round": 6}, "replayed"),
        (0, {"round": 8}, "misdirected"),
        (0, {"direction": Direction.DOWN}, "misdirected"),
        (0, {"recipient": 1}, "misdirected"),
        (0, {"phase": 2}, "misdirected"),
        (0, {"group": 1}, "misdirected"),
    ],
)
def test_an_object_of_another_context_is_rejected(verifier, signer, change, reason):
    with pytest.raises(Rejected, match=reason):
        verifier.open(UPLOAD, seal(KEYS[signer], UPLOAD._replace(**change), b"update"))


def test_a_stub_is_rejected(verifier):
    with pytest.raises(Rejected, match="malformed"):
        verifier.open(UPLOAD, b"FV")


def test_only_the_named_recipient_unwraps_a_secret():
    mine, theirs = KemKeys.generate(), KemKeys.generate()
    wrapped = wrap(b"s" * 32, mine.public, b"context")
    assert len(wrapped) == 768 + 32 + 16
    assert unwrap(wrapped, mine, b"context") == b"s" * 32
    for keys, context in [(theirs, b"context"), (mine, b"another")]:
        with pytest.raises(Rejected):
            unwrap(wrapped, keys, context)


def test_key_streams_are_chacha20_and_never_overlap():
    # The first block for a key and nonce of zeros: RFC 8439, appendix A.1.
    assert KeyStreams(bytes(32), 0, [0]).read(1).tobytes().hex() == "76b8e0ada0f13d90"
    whole = np.stack([KeyStreams(bytes(32), round_, [0, 1]).read(64) for round_ in (0, 1)])
    assert len(np.unique(whole)) == whole.size
    streams = KeyStreams(bytes(32), 0, [0, 1])
    np.testing.assert_array_equal(np.hstack([streams.read(3), streams.read(61)]), whole[0])
