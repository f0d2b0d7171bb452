"""A real agent, against the real receiver with tokens and TLS."""

import shutil
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from loopwatch._doctor.diagnosis import check_destination
from loopwatch._export import channel
from loopwatch._export.channel import ChannelError, ChannelFactory
from loopwatch._export.direct import ProcessorSender
from loopwatch_core.config import Settings
from loopwatch_core.config.endpoints import Endpoint
from loopwatch_processor.serve.child import clean_environment
from loopwatch_processor.tools.doctor.diagnosis import DestinationStatus, destination_problems
from tests.support.guarded import TOKEN, TOKENS, Certificates, receivers

AGENT = """
import loopwatch
from loopwatch._runtime import session

loopwatch.instrument()
for _ in range(3):
    with loopwatch.agent("support"):
        loopwatch.signal("NO_RESULTS")
    session.active().router.flush()
print("answered")
"""


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def processor(tmp_path, certificates):
    with receivers(tmp_path, **TOKENS, **certificates.settings) as ports:
        yield ports


def run_agent(**settings):
    environment = {f"LOOPWATCH_{name.upper()}": value for name, value in settings.items()}
    patient = "from loopwatch._export import router; router.EXIT_SECONDS = 30\n"
    done = subprocess.run(
        [sys.executable, "-c", patient + AGENT], env=clean_environment() | environment, capture_output=True, timeout=180
    )
    assert (done.returncode, done.stdout.strip()) == (0, b"answered"), done.stderr
    log = done.stderr.decode()
    assert "Traceback" not in log
    assert log.count("Handshake failed") <= 2, log  # gRPC's own line: once for the spans, and once for the breakers
    return [line for line in log.splitlines() if line.startswith("loopwatch: ") and "loopwatch: patched" not in line]


def problems(**settings):
    found = destination_problems(DestinationStatus(**check_destination(Settings(**settings))))
    return " ".join(f"{problem.what}. {problem.fix}" for problem in found)


def test_spans_arrive(processor, certificates):
    assert run_agent(endpoint=str(processor.grpc), token=TOKEN, tls_ca=certificates.ca) == []
    assert set(processor.counted()) == {"grpc traces accepted"}


def test_an_endpoint_with_a_path_is_sent_to_over_http(processor, certificates):
    settings = {"endpoint": f"https://{processor.http}/v1/traces", "token": TOKEN, "tls_ca": certificates.ca}
    (warning,) = run_agent(**settings)
    assert "fleet breakers, policies and lessons need gRPC" in warning
    assert set(processor.counted()) == {"http traces accepted"}
    assert problems(**settings) == ""
    assert "refused the token" in problems(**settings | {"token": "wrong"})
    assert "certificate is refused" in problems(**settings | {"tls_ca": certificates.other_ca})


def test_grpc_to_the_http_port_names_the_cause(tmp_path):
    with receivers(tmp_path) as ports:
        assert "it speaks HTTP and not gRPC" in problems(endpoint=str(ports.http))


@pytest.mark.parametrize(
    ("token", "ca", "cause"), [("SECRET", "ca", "refused the token"), (TOKEN, "other_ca", "not trusted")]
)
def test_a_refused_agent_works_on_with_one_warning_and_a_count(processor, certificates, token, ca, cause):
    warning, *counts = run_agent(endpoint=str(processor.grpc), token=token, tls_ca=getattr(certificates, ca))
    assert (cause in warning, token in warning) == (True, False), warning
    assert counts
    assert all("span(s) dropped" in line for line in counts), counts


@pytest.mark.parametrize("hold_off", [3600, 1e-9])
def test_after_a_bad_certificate_it_holds_off_and_then_tries_afresh(processor, certificates, monkeypatch, hold_off):
    monkeypatch.setattr(channel, "_HOLD_OFF_SECONDS", hold_off)
    shutil.copy(certificates.other_ca, "ca.pem")
    with closing(ProcessorSender(ChannelFactory(Endpoint(*processor.grpc, tls=True), TOKEN, "ca.pem"))) as sender:
        sender.open()
        with pytest.raises(ChannelError, match="not trusted"):
            sender.send([])
        shutil.copy(certificates.ca, "ca.pem")
        with suppress(ChannelError):
            sender.open()
            sender.send([])
    assert bool(processor.counted()) == (hold_off < 1)


def test_the_doctor_names_each_cause(processor, certificates):
    good = {"endpoint": f"https://{processor.grpc}", "token": TOKEN, "tls_ca": certificates.ca}
    assert problems(**good) == ""
    for change, cause in [
        ({"token": None}, "asks for a token"),
        ({"token": "SECRET"}, "refused the token"),
        ({"token": "SECRET\u00e9"}, "printable ASCII"),
        ({"tls_ca": None}, "not trusted"),
        ({"tls_ca": certificates.other_ca}, "not trusted"),
        ({"tls_ca": certificates.key}, "holds no PEM certificate"),
        ({"tls_ca": "absent.pem"}, "cannot read absent.pem"),
        ({"endpoint": f"grpc://{processor.grpc}"}, "write the endpoint with https://"),
    ]:
        found = problems(**good | change)
        assert (cause in found, "SECRET" in found, TOKEN in found) == (True, False, False), found


def test_the_doctor_names_a_certificate_for_another_host(tmp_path):
    certificates = Certificates(tmp_path, "processor.test")
    with receivers(tmp_path, **certificates.settings) as ports:
        assert "is not for 127.0.0.1" in problems(endpoint=str(ports.grpc), tls_ca=certificates.ca)


def test_the_doctor_names_a_processor_without_tls(tmp_path, certificates):
    with receivers(tmp_path) as ports:
        assert "has no tls_cert" in problems(endpoint=str(ports.grpc), tls_ca=certificates.ca)


def test_a_ca_file_as_windows_saves_it(processor, certificates):
    Path("ca.pem").write_bytes(b"\xef\xbb\xbf" + Path(certificates.ca).read_bytes().replace(b"\n", b"\r\n"))
    assert problems(endpoint=str(processor.grpc), token=TOKEN, tls_ca="ca.pem") == ""


def test_an_endpoint_does_not_show_its_token():
    assert TOKEN not in repr(ChannelFactory.of(Endpoint("127.0.0.1", 1), Settings(token=TOKEN)))
