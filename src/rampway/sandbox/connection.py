"""Just enough HTTP/1.1. http.server spends more on parsing headers than we do on a whole call."""

import json
from http.client import responses
from io import BufferedIOBase
from urllib.parse import urlsplit

from rampway.sandbox.wire import Reply, Request

MAX_BODY = 64 * 2**20
MAX_LINE = 2**16
MAX_HEADERS = 200


def read_request(stream: BufferedIOBase) -> Request | None:
    """The next request, or None once the client has gone. Raises ValueError for a malformed one."""
    line = stream.readline(MAX_LINE)
    if not line:
        return None
    method, target, _version = line.decode("latin-1").split(" ")
    headers: dict[str, str] = {}
    for _ in range(MAX_HEADERS):
        name, _colon, value = stream.readline(MAX_LINE).decode("latin-1").partition(":")
        if not name.strip():
            break
        headers[name.lower()] = value.strip()
    else:
        raise ValueError("too many headers")
    host = headers.get("host", "")
    if target.startswith(("http://", "https://")):  # sent to us as a proxy
        url = urlsplit(target)
        host, target = url.netloc, (url.path or "/") + (f"?{url.query}" if url.query else "")
    host = host.partition(":")[0].lower().rstrip(".")
    return Request(method, target, host, headers, _read_body(stream, headers))


def _read_body(stream: BufferedIOBase, headers: dict[str, str]) -> bytes:
    if headers.get("transfer-encoding", "").lower() != "chunked":
        return _read(stream, int(headers.get("content-length", 0)), MAX_BODY)
    body = bytearray()
    while size := int(stream.readline(MAX_LINE).partition(b";")[0], 16):
        body += _read(stream, size, MAX_BODY - len(body))
        stream.readline(MAX_LINE)
    stream.readline(MAX_LINE)
    return bytes(body)


def _read(stream: BufferedIOBase, size: int, most: int) -> bytes:
    if not 0 <= size <= most:
        raise ValueError(f"a body holds at most {MAX_BODY} bytes")
    content = stream.read(size)
    if len(content) < size:
        raise ValueError("the body ended early")
    return content


def encode(reply: Reply, *, head: bool = False) -> bytes:
    body, headers = reply.body, {}
    if not isinstance(body, bytes):
        body, headers = (
            json.dumps(body).encode(),
            {"content-type": "application/json; charset=UTF-8"},
        )
    headers.update({name.lower(): value for name, value in reply.headers.items()})
    headers["content-length"] = str(len(body))
    lines = [f"HTTP/1.1 {reply.status} {responses.get(reply.status, 'Unknown')}"]
    lines += [f"{name.title()}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode("latin-1", "replace") + (b"" if head else body)
