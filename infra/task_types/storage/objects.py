"""S3, Google Cloud Storage and Azure Blob Storage, with the credentials of a data source alone."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import IO, Any, cast
from urllib.parse import parse_qsl, unquote, urlsplit

from domain.sql.syntax import engine_of
from domain.task_types.paths import store_mismatch
from infra.task_types.storage.listing import Disk, File
from infra.worker.running import Failed, require

_OPTIONS = {"s3": ("endpoint", "region", "session_token"), "gs": ("endpoint",), "az": ("endpoint",)}
_AMBIENT = ("AWS_", "GOOGLE_", "SERVICE_ACCOUNT", "AZURE_", "AZURITE_", "IDENTITY_", "MSI_")
_RETRIES = {"max_retries": 5, "retry_timeout": timedelta(minutes=1)}
_CAUSES = {
    "FileNotFoundError": "It is not there, or its bucket is not.",
    "PermissionDeniedError": "The source's credentials are wrong, or do not allow it.",
    "UnauthenticatedError": "The source's credentials are wrong, or have expired.",
    "PreconditionError": "Something else changed it meanwhile.",
    "AlreadyExistsError": "Something else made it meanwhile.",
}
_environment = threading.Lock()


def storage_of(path: str, source_url: str | None) -> "Disk | Bucket":
    if mismatch := store_mismatch(path, source_url and engine_of(source_url)):
        raise Failed(mismatch)
    return Bucket(source_url, path.split("/")[2]) if source_url else Disk()


def try_out(source_url: str) -> None:
    if not (name := _bucket_in(source_url)):
        raise Failed("Its URL names no bucket, so there is none to try.")
    Bucket(source_url, name).children(f"{engine_of(source_url)}://{name}/.flowledger/")


class Bucket:
    """Its paths are whole, as in s3://bucket/key."""

    def __init__(self, source_url: str, name: str) -> None:
        self._root = f"{engine_of(source_url)}://{name}/"
        require("obstore", "sync")
        with _explained(self._root), _without_ambient_settings():
            self._store = _store(source_url, name)

    def file(self, path: str) -> File | None:
        with _explained(path), suppress(FileNotFoundError):
            return self._file(self._store.head(key)) if (key := self._key(path)) else None
        return None

    def children(self, folder: str) -> tuple[list[File], list[str]]:
        with _explained(folder):
            found = self._store.list_with_delimiter(key := self._key(folder).removesuffix("/"))
        # Consoles and Hadoop stand an empty object in for a folder.
        marks = {key, *found["common_prefixes"]}
        files = [
            self._file(each)
            for each in found["objects"]
            if each["size"] or not (each["path"] in marks or each["path"].endswith("_$folder$"))
        ]
        return files, [f"{self._root}{prefix}/" for prefix in found["common_prefixes"]]

    def download(self, file: File, to: IO[bytes]) -> None:
        """As it was when it was listed, or not at all."""
        with _explained(file.path):
            answer = self._store.get(self._key(file.path), options={"if_match": f'"{file.etag}"'})
            to.writelines(answer.stream(2**20))

    def upload(self, content: IO[bytes], path: str) -> None:
        with _explained(path):
            self._store.put(self._key(path), content, chunk_size=2**24, max_concurrency=3)

    def swap(self, content: IO[bytes], path: str, old: File | None) -> None:
        """Only if what is there is still `old`."""
        with _explained(path):
            key, mode = self._key(path), cast(Any, "create")
            if old:  # Google goes by the version, and the others by the ETag
                now = self._store.get(key, options={"if_match": f'"{old.etag}"', "head": True}).meta
                mode = {name: now[name] for name in ("e_tag", "version") if now[name]}
            self._store.put(key, content, mode=mode)

    def _key(self, path: str) -> str:
        return path[len(self._root) :]

    def _file(self, found: Any) -> File:
        etag = (found["e_tag"] or "").strip('"')
        return File(self._root + found["path"], found["size"], etag, found["last_modified"])


def _bucket_in(source_url: str) -> str:
    return urlsplit(source_url).netloc.rpartition("@")[2]


def _store(source_url: str, bucket: str) -> Any:
    """Each is given a key or told to sign nothing, so none goes looking for credentials."""
    from obstore.store import AzureStore, GCSStore, S3Store

    url, engine = urlsplit(source_url), engine_of(source_url)
    user, secret = unquote(url.username or ""), unquote(url.password or "")
    options: dict[str, Any] = dict(parse_qsl(url.query.replace("+", "%2B")))
    if unknown := sorted(options.keys() - {*_OPTIONS[engine]}):
        raise Failed(f"The source has no option {unknown[0]}: only {', '.join(_OPTIONS[engine])}.")
    if url.path.strip("/") or _bucket_in(source_url) not in ("", bucket):
        raise Failed(
            f"The source is not for the bucket {bucket}. Its URL names one bucket or none, with no "
            "folder, and a server of your own as ?endpoint=https://host."
        )
    if (engine == "s3" and bool(user) != bool(secret)) or (engine == "az" and not user):
        who = "KEY_ID" if engine == "s3" else "ACCOUNT"
        raise Failed(f"The source's URL must be like {engine}://{who}:SECRET@{bucket}.")
    client = {
        "allow_http": options.get("endpoint", "").startswith("http://"),
        "timeout": timedelta(days=1),  # of a whole download
        "read_timeout": timedelta(minutes=2),
    }
    settings: dict[str, Any] = {"client_options": client, "retry_config": _RETRIES}
    if not secret:
        settings |= {"skip_signature": True, "credential_provider": lambda: _NOBODY[engine]}
    if engine == "s3":
        keys: dict[str, Any] = (
            {"access_key_id": user, "secret_access_key": secret} if secret else {}
        )
        return S3Store(bucket, **settings | options | keys)
    if engine == "gs":
        keys = {"service_account_key": secret, "base_url": options.get("endpoint", "")}
        return GCSStore(bucket, **settings, **{name: keys[name] for name in keys if keys[name]})
    keys = {"sas_key" if "sig=" in secret else "account_key": secret} if secret else {}
    return AzureStore(bucket, account_name=user, **settings | options | keys)


_NOBODY = {
    "s3": {"access_key_id": "", "secret_access_key": "", "token": None, "expires_at": None},
    "gs": {"token": "", "expires_at": None},
    "az": {"sas_token": [], "expires_at": None},
}


@contextmanager
def _without_ambient_settings() -> Iterator[None]:
    """The library reads the environment as it makes a store, and cannot be told not to."""
    with _environment:
        hidden = {n: os.environ.pop(n) for n in list(os.environ) if n.startswith(_AMBIENT)}
        try:
            yield
        finally:
            os.environ.update(hidden)


@contextmanager
def _explained(path: str) -> Iterator[None]:
    from obstore.exceptions import BaseError

    try:
        yield
    except (BaseError, FileNotFoundError, ValueError) as error:
        # A request's query may be a signature, and the rest of an answer may repeat a token.
        opening, _, answer = str(error).partition("\n\nDebug source")[0].partition("<")
        reasons = re.findall(r"<(?:Code|Message)>([^<\n]*)", answer)
        said = " ".join([re.sub(r"\?\S+", "", opening).strip(), *reasons])
        if cause := _CAUSES.get(type(error).__name__):
            raise Failed(f"{path}: {cause}", said) from None
        raise Failed(f"{path}: {said[:600]}") from None
