"""Inputs at and past the limits, and the ways to send them."""

import json
import zlib
from functools import cache

import grpc
import urllib3

from loopwatch_processor.otlp.wire_format import delimited
from tests.support.serving import EXPORT
from tests.support.spans import GOOD, Trace, run

MIB = 1 << 20
SPANS = 100_000
PROTOBUF = "application/x-protobuf"
JSON = "application/json"


@cache
def bomb(mebibytes=2048, filler=b" "):
    """One gzip stream, made of one block that is compressed once. Its checksum is never reached."""
    deflater = zlib.compressobj(wbits=16 + zlib.MAX_WBITS)
    first = deflater.compress(b'{"resourceSpans":[' + filler * MIB) + deflater.flush(zlib.Z_FULL_FLUSH)
    block = deflater.compress(filler * MIB) + deflater.flush(zlib.Z_FULL_FLUSH)
    return first + block * (mebibytes - 1) + deflater.flush()


def request_of(*encoded_spans, resource=b"", beside=b""):
    """`beside` follows the scope in its resource."""
    scope = b"".join(delimited(2, span) for span in encoded_spans)
    return delimited(1, delimited(1, resource) + delimited(2, scope) + beside)


def attribute(key, encoded_value, field=9):
    return delimited(field, delimited(1, key) + delimited(2, encoded_value))


def deep_result(levels=100_000):
    return run("[" * levels + "]" * levels)


def deep_value(levels):
    value = b""
    for _ in range(levels):
        value = delimited(5, delimited(1, value))
    return value


def long_trace(shape):
    """One run of tool calls, each a child of the root (`flat`) or of the call before it (`deep`)."""
    agent = Trace().agent()
    call = agent.execute("call_000000", "find_parcel", {"order": "#000000"}, GOOD)
    root = agent.end()[-1]
    spans = []
    for number in range(1, SPANS):
        if number > 1 and shape == "deep":
            call.parent_span_id = call.span_id
        call.span_id = (1 << 60 | number).to_bytes(8, "big")
        call.start_time_unix_nano += 1000
        encoded = call.SerializeToString()
        spans.append(encoded.replace(b"call_000000", b"call_%06d" % number).replace(b"#000000", b"#%06d" % number))
    service = attribute(b"service.name", delimited(1, shape.encode()), field=1)
    return request_of(*spans, root.SerializeToString(), resource=service)


def post(address, body, content_type=PROTOBUF, encoding="identity", path="/v1/traces"):
    headers = {"Content-Type": content_type, "Content-Encoding": encoding}
    return urllib3.request("POST", f"http://{address}{path}", body=body, headers=headers, timeout=120, retries=False)


def export(address, message, compression=grpc.Compression.NoCompression):
    """The name of the status. The receiver knows a compressed message by its first bytes, so a bomb goes as it is."""
    with grpc.insecure_channel(str(address), [("grpc.use_local_subchannel_pool", 1)]) as channel:
        try:
            channel.unary_unary(EXPORT)(message, timeout=120, compression=compression)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def json_request(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()
