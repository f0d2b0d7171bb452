"""The container's health check: exit 0 if the processor beside it is alive. It starts quickly."""

import os
import ssl
import sys
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Final

_TIMEOUT: Final = 5.0


def main() -> int:
    try:
        with closing(_connection()) as connection:
            connection.request("GET", "/healthz")
            if (status := connection.getresponse().status) != 200:
                raise HTTPException(f"it answered {status}")
    except (OSError, HTTPException) as error:
        print(f"/healthz: {error}", file=sys.stderr)
        return 1
    return 0


def _connection() -> HTTPConnection:
    port = int(os.environ["LOOPWATCH_WEB"].rpartition(":")[2])
    if not os.environ.get("LOOPWATCH_TLS_CERT"):
        return HTTPConnection("127.0.0.1", port, timeout=_TIMEOUT)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # its certificate does not name loopback
    return HTTPSConnection("127.0.0.1", port, timeout=_TIMEOUT, context=context)


if __name__ == "__main__":
    sys.exit(main())
