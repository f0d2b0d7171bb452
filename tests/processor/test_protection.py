"""Where the processor may listen, and what it says about bad tokens and TLS files. Nothing is bound here."""

from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.transport.listen import protect
from tests.support.guarded import ADMIN_TOKEN, TOKEN, TOKENS, Certificates


@pytest.fixture
def certificates(tmp_path):
    return Certificates(tmp_path)


def refusal(**settings):
    with pytest.raises(UsageError) as raised:
        protect(Settings(**settings))
    return str(raised.value)


@pytest.mark.parametrize("address", ["localhost:1", "127.0.0.1:1", "127.8.9.1:1", "[::1]:1", ":1", "1"])
def test_loopback_needs_nothing(address, caplog):
    assert protect(Settings(grpc=address, http=address, web=address)).access.is_open
    assert not caplog.text


@pytest.mark.parametrize("port", ["grpc", "http", "web"])
@pytest.mark.parametrize("address", ["0.0.0.0:1", "[::]:1", "0:1"])
def test_any_other_address_needs_both_tokens(port, address):
    assert f"{address} (--{port})" in refusal(**{port: address})
    assert "Set LOOPWATCH_ADMIN_TOKEN;" in refusal(**{port: address}, token=TOKEN)
    assert "Set LOOPWATCH_TOKEN;" in refusal(**{port: address}, token=" ", admin_token=ADMIN_TOKEN)


def test_insecure_does_without_and_says_so(caplog):
    assert protect(Settings(web="0.0.0.0:1", insecure=True)).access.is_open
    assert "needs no token to send spans, read what is kept and change anything" in caplog.text


def test_insecure_leaves_tokens_in_force():
    assert not protect(Settings(web="0.0.0.0:1", insecure=True, **TOKENS)).access.allows("agent", None)


def test_tokens_without_tls_are_a_warning(caplog, certificates):
    assert protect(Settings(grpc="0.0.0.0:1", **TOKENS, **certificates.settings)).web_scheme == "https"
    assert protect(Settings(**TOKENS)).web_scheme == "http"
    assert not caplog.text
    protect(Settings(grpc="0.0.0.0:1", token="abc", admin_token=ADMIN_TOKEN))
    unencrypted, short = caplog.messages
    assert "unencrypted" in unencrypted
    assert "LOOPWATCH_TOKEN is short" in short


@pytest.mark.parametrize(
    ("token", "cause"), [(ADMIN_TOKEN + "\n", "must differ"), ("sécret", "ASCII"), ("two\nlines", "one line")]
)
def test_a_bad_token_is_not_quoted(token, cause):
    message = refusal(token=token, admin_token=ADMIN_TOKEN)
    assert cause in message
    assert token.strip() not in message


def test_the_line_break_of_a_secrets_file_is_no_part_of_the_token():
    assert protect(Settings(token=TOKEN + "\n", admin_token=ADMIN_TOKEN)).access.allows("agent", f"Bearer {TOKEN}")


def test_one_file_may_hold_the_key_and_the_chain_as_windows_saves_it(certificates, tmp_path):
    both = Path(certificates.key).read_bytes() + Path(certificates.cert).read_bytes()
    (tmp_path / "both.pem").write_bytes(b"\xef\xbb\xbf" + both.replace(b"\n", b"\r\n"))
    assert protect(Settings(tls_cert=str(tmp_path / "both.pem"))).tls


def test_each_bad_tls_file_names_its_cause(certificates, tmp_path):
    cert, key, pem = certificates.cert, certificates.key, Path(certificates.key).read_text()
    locked, damaged = tmp_path / "locked.pem", tmp_path / "damaged.pem"
    locked.write_bytes(
        serialization.load_pem_private_key(pem.encode(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"x")
        )
    )
    damaged.write_text("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
    for tls_cert, tls_key, cause in [
        (None, key, "needs --tls-cert"),
        (cert, None, "no private key"),
        (key, cert, "no certificate"),
        (cert, str(tmp_path / "absent"), "absent (--tls-key): No such file"),
        (str(tmp_path), key, "Is a directory"),
        (certificates.other_ca, key, "does not belong"),
        (cert, str(locked), "passphrase"),
        (str(damaged), key, "Cannot use"),
        (cert, pem, "not its content"),
    ]:
        message = refusal(tls_cert=tls_cert, tls_key=tls_key)
        assert cause in message
        assert pem.splitlines()[1] not in message
