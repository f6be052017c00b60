import io

import pytest
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

from tests.support.discovery import assert_matches

UPLOAD = "/upload/storage/v1/b/state/o?uploadType=multipart"


@pytest.fixture
def bucket(sandbox):
    options = {"api_endpoint": sandbox.url}
    client = storage.Client("acme", AnonymousCredentials(), client_options=options)
    return client.create_bucket("state")


def test_compare_and_swap(sandbox, bucket):
    blob = bucket.blob("a/b c.json")
    blob.upload_from_string(b"one\r\n", if_generation_match=0)
    sandbox.advance(1)
    with pytest.raises(exceptions.PreconditionFailed):
        bucket.blob(blob.name).upload_from_string("two", if_generation_match=0)
    read = bucket.blob(blob.name)
    assert (read.download_as_bytes(), read.generation) == (b"one\r\n", blob.generation)
    blob.upload_from_string("two", if_generation_match=read.generation)
    with pytest.raises(exceptions.NotFound):
        read.download_as_bytes()
    with pytest.raises(exceptions.PreconditionFailed):
        bucket.delete_blob(blob.name, if_generation_match=read.generation)
    blob.delete()
    assert bucket.get_blob(blob.name) is None


def test_one_write_a_second_to_an_object(sandbox, bucket):
    bucket.blob("a").upload_from_string("1")
    bucket.blob("b").upload_from_string("1")
    with pytest.raises(exceptions.TooManyRequests):
        bucket.blob("a").upload_from_string("2", retry=None)


def test_resumable_upload_and_download_in_chunks(bucket):
    contents = bytes(range(256)) * 2500
    blob = bucket.blob("big", chunk_size=256 * 1024)
    blob.upload_from_file(io.BytesIO(contents), checksum="crc32c")
    assert blob.download_as_bytes() == contents


def test_lists_page_and_match_the_schema(sandbox, bucket):
    for number in range(25):
        bucket.blob(f"history/{number:02}").upload_from_string("")
    assert len(list(bucket.list_blobs(prefix="history/"))) == 25
    assert sandbox.call("GET", "/storage/v1/b/state/o?delimiter=/")["prefixes"] == ["history/"]
    for schema, path in (("Objects", "/state/o"), ("Buckets", "?project=acme")):
        assert_matches("storage", "v1", schema, sandbox.call("GET", f"/storage/v1/b{path}"))


def test_gclouds_multipart_form_and_a_wrong_checksum(sandbox, bucket):
    def upload(fields):
        body = (
            f"--==1==\nContent-Type: application/json\n\n{fields}\n--==1==\nContent-Type: a/b\n\n"
        )
        headers = {"Content-Type": "multipart/related; boundary='==1=='"}
        return sandbox.request("POST", UPLOAD, headers=headers, body=f"{body}x\r\n--==1==--\n")

    assert upload('{"name": "a", "crc32c": "AAAAAA=="}').status == 400
    assert upload('{"name": "a"}').json["contentType"] == "a/b"
    assert bucket.blob("a").download_as_bytes() == b"x\r"


def test_permissions(sandbox, bucket):
    sandbox.control("caller", roles=["storage.objectViewer"])
    asked = ["storage.objects.get", "storage.objects.create"]
    assert bucket.test_iam_permissions(asked) == asked[:1]
    with pytest.raises(exceptions.Forbidden):
        bucket.blob("a").upload_from_string("1")
    sandbox.call("GET", "/storage/v1/b/state", status=403)
    sandbox.call("GET", "/storage/v1/b/other", status=404)
