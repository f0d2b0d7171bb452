"""Certificates, and the real receivers behind tokens and TLS, in this process."""

from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import trustme

from loopwatch_core.config import Settings
from loopwatch_processor.transport.journal import Journal
from loopwatch_processor.transport.listen import HttpServer, ListenAddress, protect
from loopwatch_processor.transport.receive import GrpcReceiver, Intake, otlp_http_app

TOKEN = "agents-0123456789abcdef"
ADMIN_TOKEN = "admin-0123456789abcdef"
TOKENS = {"token": TOKEN, "admin_token": ADMIN_TOKEN}


class Certificates:
    """Files: `ca`, `cert`, `key`, and `other_ca`, which signed none of them."""

    def __init__(self, folder, name="127.0.0.1"):
        authority = trustme.CA()
        leaf = authority.create_child_ca().issue_cert(name)
        contents = {
            "ca": authority.cert_pem.bytes(),
            "cert": b"".join(pem.bytes() for pem in leaf.cert_chain_pems),
            "key": leaf.private_key_pem.bytes(),
            "other_ca": trustme.CA().cert_pem.bytes(),
        }
        folder.mkdir(exist_ok=True)
        for role, content in contents.items():
            (folder / f"{role}.pem").write_bytes(content)
            setattr(self, role, str(folder / f"{role}.pem"))
        self.settings = {"tls_cert": self.cert, "tls_key": self.key}


@contextmanager
def receivers(folder, **settings):
    """The HTTP port has one worker, so a client that holds it stalls every other."""
    access, tls = protect(Settings(**settings))
    with closing(Journal(folder / "journal")) as journal, ExitStack() as running:
        intake, any_port = Intake(journal), ListenAddress("127.0.0.1", 0)
        grpc = GrpcReceiver(any_port, intake, access, tls)
        http = HttpServer(any_port, otlp_http_app(intake, access), "--http", 1, tls)
        for server in (grpc, http):
            server.start()
            running.callback(server.stop, 0)
        yield SimpleNamespace(
            grpc=grpc.address,
            http=http.address,
            journal=journal,
            counted=lambda: {" ".join(key): count for key, count in intake.request_counts().items() if count},
        )
