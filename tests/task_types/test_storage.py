"""Finding files on a disk and in a bucket, and whose credentials go with a request."""

import io
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from domain.task_types.paths import in_a_pattern
from infra.task_types.storage.listing import find
from infra.task_types.storage.objects import storage_of
from infra.worker.running import Failed
from tests.support.s3 import serving

DATA = ["_a.csv", "a.csv", "b[1].csv", "c ü+.tsv", "d=1/e/g.csv", "d=1/f.csv", "d=2/f.csv"]
LITTER = ["_SUCCESS", ".a.csv.part", "~$a.csv", "_temporary/0/f.csv", "d=1/.f.csv"]
FOUND = {
    "a.csv": ["a.csv"],
    "b[1].csv": ["b[1].csv"],
    in_a_pattern("b[1].csv"): ["b[1].csv"],
    in_a_pattern("*.csv"): [],
    "*.csv": DATA[:3],
    "?.csv": ["a.csv"],
    "": DATA,
    "d=1": DATA[4:6],
    "d=*/": DATA[4:],
    "*/f.csv": DATA[5:],
    "**/f.csv": DATA[5:],
    "**/e/*": DATA[4:5],
    "_SUCCESS": ["_SUCCESS"],
    "_S*": ["_SUCCESS"],
    "absent/*": [],
    "a": [],
}


def test_a_disk_and_a_bucket_match_alike(tmp_path, bucket):
    for name in DATA + LITTER:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
        bucket.put(quote(name), "x")
    for marker in ("d=1", "d=1/", "d=2_$folder$"):
        bucket.put(marker, "")
    (tmp_path / "d=1/loop").symlink_to(tmp_path)

    for root, url in ((f"{tmp_path}/", None), (bucket.path(""), bucket.url)):
        storage = storage_of(root, url)
        found = {
            pattern: [file.path.removeprefix(root) for file in find(storage, root + pattern)]
            for pattern in FOUND
        }
        assert found == FOUND


def test_an_object_that_changed_since_it_was_listed_is_neither_read_nor_swapped(bucket):
    bucket.put("a", "old")
    storage = storage_of(path := bucket.path("a"), bucket.url)
    [listed] = find(storage, path)
    assert (listed.size, listed.etag) == (3, "149603e6c03516362a8da23f624db945")
    bucket.put("a", "new")

    with pytest.raises(Failed, match="changed it meanwhile"):
        storage.download(listed, io.BytesIO())
    with pytest.raises(Failed, match="changed it meanwhile"):
        storage.swap(io.BytesIO(b"ours"), path, listed)
    assert bucket.get("a") == b"new"


def service_account():
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"private_key": key.decode(), "private_key_id": "1", "client_email": "a@b.test"}
    return quote(json.dumps(account), safe="")


@pytest.mark.parametrize(
    ("login", "signed"),
    [
        ("s3://ours:secret@", "Credential=ours/"),
        ("gs://:{account}@", "Bearer ey"),
        ("az://ours:c2VjcmV0@", "SharedKey ours:"),
        ("az://ours:sv%3D1%26sig%3Dsignature@", "sig=signature"),
        ("s3://", None),
        ("gs://", None),
        ("az://ours@", None),
    ],
)
def test_only_the_source_gives_credentials(login, signed, monkeypatch, tmp_path):
    seen = []

    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            seen.append(f"{self.path} {self.headers}")
            self.send_error(403)

    (gcloud := tmp_path / ".config/gcloud").mkdir(parents=True)
    (gcloud / "application_default_credentials.json").write_text("an error, if it is read")
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("AWS_SESSION_TOKEN", "AZURE_STORAGE_TOKEN", "GOOGLE_BEARER_TOKEN"):
        monkeypatch.setenv(name, "ambient")
    login = login.format(account="{" in login and service_account())
    path = f"{login[:2]}://lake/a.csv"

    with serving(HTTPServer(("127.0.0.1", 0), Refusing)) as endpoint:
        storage = storage_of(path, f"{login}lake?endpoint={endpoint}")
        with pytest.raises(Failed, match="credentials are wrong") as raised:
            storage.file(path)

    [request] = seen
    assert "/lake/a" in request and "ambient" not in request
    assert signed in request if signed else "authorization" not in request.lower()
    assert "signature" not in raised.value.detail


@pytest.mark.parametrize(
    ("path", "url", "cause"),
    [
        ("s3://lake/a", None, "needs `source`"),
        ("gs://lake/a", "s3://k:s@lake", "begins with gs://"),
        ("/data/a", "s3://k:s@lake", "has no `source`"),
        ("ftp://lake/a", None, "not at ftp://"),
        ("s3://k:s@lake/a", "s3://k:s@lake", "holds no credentials"),
        ("s3://other/a", "s3://k:s@lake", "not for the bucket other"),
        ("s3://lake/a", "s3://k@lake", "KEY_ID:SECRET"),
        ("s3://lake/a", "s3://k:s@lake?role_arn=x", "no option role_arn"),
    ],
)
def test_a_path_and_a_source_that_do_not_fit_are_refused(path, url, cause):
    with pytest.raises(Failed, match=cause):
        storage_of(path, url)
