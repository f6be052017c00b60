"""Cloud Storage objects, in buckets without versioning."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass
from urllib.parse import quote

import google_crc32c

from rampway.sandbox.endpoints.buckets import Bucket, Buckets, Stored, refusal
from rampway.sandbox.router import Router
from rampway.sandbox.wire import Json, Reply, Request, page, timestamp
from rampway.sandbox.world import World

_KEPT_FIELDS = ("contentType", "cacheControl", "metadata")


@dataclass
class _Upload:
    start: Request
    fields: Json
    received: bytes = b""
    result: Json | None = None


class Objects:
    def __init__(self, world: World) -> None:
        self._world, self._buckets = world, world.part(Buckets)
        self._uploads: dict[str, _Upload] = {}
        world.durations["storage.write_interval"] = 1.0

    def get(self, request: Request) -> Json | Reply:
        _, stored = self._open(request, "get")
        if request.arg("alt") != "media":
            return stored.metadata
        metadata, contents = stored.metadata, stored.contents
        headers = {
            "Content-Type": metadata["contentType"],
            "ETag": metadata["etag"],
            "X-Goog-Generation": metadata["generation"],
            "X-Goog-Metageneration": metadata["metageneration"],
            "X-Goog-Hash": f"crc32c={metadata['crc32c']},md5={metadata['md5Hash']}",
            "X-Goog-Stored-Content-Length": metadata["size"],
        }
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))
        if not span:
            return Reply(200, contents, headers)
        first = int(span[1])
        part = contents[first : int(span[2]) + 1 if span[2] else None]
        if not part:
            return Reply.text(416, "Request range not satisfiable")
        headers["Content-Range"] = f"bytes {first}-{first + len(part) - 1}/{len(contents)}"
        return Reply(206, part, headers)

    def list_objects(self, request: Request) -> Json:
        bucket = self._buckets.open(request.params["bucket"], "storage.objects.list")
        prefix, delimiter = request.arg("prefix"), request.arg("delimiter")
        first, end = request.arg("startOffset"), request.arg("endOffset")
        items, folders = [], set()
        for name, stored in sorted(bucket.objects.items()):
            if not name.startswith(prefix) or name < first or (end and name >= end):
                continue
            if delimiter and delimiter in (rest := name.removeprefix(prefix)):
                folders.add(prefix + rest.partition(delimiter)[0] + delimiter)
            else:
                items.append(stored.metadata)
        found = {"kind": "storage#objects", **page(request, "items", items, size="maxResults")}
        return found | ({"prefixes": sorted(folders)} if folders else {})

    def delete(self, request: Request) -> Reply:
        bucket, _ = self._open(request, "delete")
        del bucket.objects[request.params["object"]]
        return Reply(204)

    def upload(self, request: Request) -> Json | Reply:
        match request.arg("uploadType"):
            case "media":
                fields = {"contentType": request.headers.get("content-type")}
                return self._write(request, fields, request.body)
            case "multipart":
                return self._write(request, *_split_parts(request))
            case "resumable":
                kind = request.headers.get("x-upload-content-type")
                fields, token = {"contentType": kind, **request.json}, self._world.uuid()
                self._admit(request, fields)
                self._uploads[token] = _Upload(request, fields)
                url = f"http://{request.headers['host']}{request.target}&upload_id={token}"
                return Reply(200, b"", {"Location": url})
        raise refusal("invalid", "uploadType must be media, multipart or resumable.")

    def resume(self, request: Request) -> Json | Reply:
        upload = self._uploads.get(request.arg("upload_id"))
        if upload is None:
            raise refusal("notFound", "No such upload.")
        if upload.result:
            return upload.result
        whole = f"bytes 0-0/{len(request.body)}"
        span = re.fullmatch(
            r"bytes (?:(\d+)-\d+|\*)/(\d+|\*)", request.headers.get("content-range", whole)
        )
        if not span or int(span[1] or 0) > len(upload.received):
            raise refusal("invalid", "Invalid Content-Range.")
        if span[1]:
            upload.received = upload.received[: int(span[1])] + request.body
        size = len(upload.received)
        if span[2] != str(size):
            return Reply(308, b"", {"Range": f"bytes=0-{size - 1}"} if size else {})
        hashes = dict(re.findall(r"(\w+)=([^,\s]+)", request.headers.get("x-goog-hash", "")))
        sent = {"crc32c": hashes.get("crc32c"), "md5Hash": hashes.get("md5")}
        upload.result = self._write(upload.start, sent | upload.fields, upload.received)
        upload.received = b""
        return upload.result

    def _open(self, request: Request, verb: str) -> tuple[Bucket, Stored]:
        bucket = self._buckets.open(request.params["bucket"], f"storage.objects.{verb}")
        name = request.params["object"]
        stored = bucket.objects.get(name)
        if stored is None or request.arg("generation") not in ("", stored.metadata["generation"]):
            raise refusal("notFound", f"No such object: {bucket.name}/{name}")
        _check_preconditions(request, stored)
        return bucket, stored

    def _admit(self, request: Request, fields: Json) -> tuple[Bucket, str]:
        bucket = self._buckets.open(request.params["bucket"], "storage.objects.create")
        name = request.arg("name") or fields.get("name", "")
        if not name or len(name.encode()) > 1024 or set(name) & set("\r\n"):
            raise refusal("invalid", "The specified object name is not valid.")
        _check_preconditions(request, bucket.objects.get(name))
        if name in bucket.objects:
            self._buckets.open(bucket.name, "storage.objects.delete")
        return bucket, name

    def _write(self, request: Request, fields: Json, contents: bytes) -> Json:
        bucket, name = self._admit(request, fields)
        checksums = _checksums(contents)
        for key, value in checksums.items():
            if fields.get(key) not in (None, value):
                message = f'Provided {key} "{fields[key]}" doesn\'t match calculated "{value}".'
                raise refusal("invalid", message)
        now = self._world.now
        if now < bucket.written.get(name, 0) + self._world.durations["storage.write_interval"]:
            raise refusal(
                "rateLimitExceeded",
                f"The object {bucket.name}/{name} exceeded the rate limit for object mutation "
                "operations (create, update, and delete). Please reduce your request rate.",
            )
        # Google promises that generations differ, not that they rise.
        generation = str(self._world.random.randrange(10**15, 2 * 10**15))
        link = f"http://{request.headers['host']}/download/storage/v1/b/{bucket.name}/o"
        metadata = {
            "kind": "storage#object",
            "id": f"{bucket.name}/{name}/{generation}",
            "mediaLink": f"{link}/{quote(name, safe='')}?generation={generation}&alt=media",
            "name": name,
            "bucket": bucket.name,
            "generation": generation,
            "metageneration": "1",
            "contentType": "application/octet-stream",
            "size": str(len(contents)),
            "etag": base64.b64encode(int(generation).to_bytes(9)).decode(),
            "timeCreated": timestamp(now),
            "updated": timestamp(now),
            **checksums,
            **{key: fields[key] for key in _KEPT_FIELDS if fields.get(key)},
        }
        bucket.objects[name], bucket.written[name] = Stored(metadata, contents), now
        return metadata


def _checksums(contents: bytes) -> dict[str, str]:
    sums = {
        "crc32c": google_crc32c.value(contents).to_bytes(4),
        "md5Hash": hashlib.md5(contents, usedforsecurity=False).digest(),
    }
    return {key: base64.b64encode(value).decode() for key, value in sums.items()}


def _check_preconditions(request: Request, stored: Stored | None) -> None:
    for key in ("generation", "metageneration"):
        actual = stored.metadata[key] if stored else "0"
        if request.arg(f"if{key.title()}Match", actual) != actual:
            message = "At least one of the pre-conditions you specified did not hold."
            raise refusal("conditionNotMet", message)


def _split_parts(request: Request) -> tuple[Json, bytes]:
    """A multipart upload's metadata and contents. gcloud ends lines with LF, Python with CRLF."""
    found = re.search(r"boundary=[\"']?([^\"';]+)", request.headers.get("content-type", ""))
    boundary = b"--" + (found[1] if found else "").encode()
    newline = b"\r\n" if request.body.lstrip().startswith(boundary + b"\r") else b"\n"
    try:
        _, first, second, _ = (newline + request.body).split(newline + boundary)
        head, contents = second.split(newline * 2, 1)
        kind = re.search(r"(?i)content-type: *(.*\S)", head.decode())
        return {
            "contentType": kind and kind[1],
            **json.loads(first.split(newline * 2, 1)[1]),
        }, contents
    except (ValueError, IndexError, TypeError):
        raise refusal("invalid", "A multipart upload has two parts: JSON, then media.") from None


def install(router: Router, world: World) -> None:
    objects, listing = Objects(world), "/storage/v1/b/{bucket}/o"
    one = listing + "/{object:[^/]+}"
    router.add("GET", listing, objects.list_objects)
    router.add("GET", one, objects.get)
    router.add("GET", "/download" + one, objects.get)
    router.add("DELETE", one, objects.delete)
    for prefix in ("/upload", "/resumable/upload"):
        router.add("POST", prefix + listing, objects.upload)
        router.add("PUT", prefix + listing, objects.resume)
