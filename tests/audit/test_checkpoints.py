"""As an outside verifier would, with none of the product's code."""

import shutil
from base64 import b64decode
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from infra.background import checkpoints
from tests.support import rfc6962
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually


def test_the_key_checkpoint_and_proofs_follow_the_standards(admin):
    admin.apply("w", {"a": shell(), "b": shell()})
    events = admin.send("GET", "/ledger/events").content.splitlines()
    name, key_id, encoded = admin.get("/ledger/key").split("+", 2)
    origin, size, root, blank, signed, end = admin.get("/ledger/checkpoint").split("\n")
    dash, signer, signature = signed.split(" ")
    key, signature = b64decode(encoded), b64decode(signature)

    assert (origin, signer, dash, blank, end, key[0]) == (name, name, "—", "", "", 1)
    assert signature[:4].hex() == key_id == sha256(f"{name}\n".encode() + key).hexdigest()[:8]
    body = f"{origin}\n{size}\n{root}\n".encode()
    Ed25519PublicKey.from_public_bytes(key[1:]).verify(signature[4:], body)
    assert (int(size), b64decode(root)) == (len(events), rfc6962.root(events))

    def hashes(kind, **query):
        return [b64decode(each) for each in admin.get(f"/ledger/proof/{kind}", **query)["hashes"]]

    for n in (7, len(events)):
        for m in range(1, n + 1):
            assert hashes("inclusion", position=m, size=n) == rfc6962.path(m - 1, events[:n])
            assert hashes("consistency", **{"from": m, "to": n}) == rfc6962.proof(m, events[:n])
    for query in ({"position": 0}, {"position": 5, "size": 4}, {"position": 1, "size": 10**30}):
        admin.get("/ledger/proof/inclusion", expect=422, **query)


def test_one_key_signs_until_an_admin_changes_it(start_server, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0.02)
    first = start_server().admin
    position = first.post("/projects", {"name": "p"})["position"]
    eventually(lambda: position in [each["size"] for each in first.items("/ledger/checkpoints")])
    key = first.get("/ledger/key")

    (tmp_path / "other").mkdir()
    shutil.copy(tmp_path / "data/secrets.key", tmp_path / "other")
    second = start_server(data_dir=tmp_path / "other", accept_new_keys=True).admin
    Cli(first)("audit", "verify", "--key", key, "--no-read-models")

    assert second.get("/ledger/key") == key
    assert "checkpoints.key" in second.get("evidence", expect=409)["detail"]
    assert {each["key"] for each in first.items("/ledger/checkpoints")} == {key}

    Cli(second)("audit", "rekey")

    assert first.get("/ledger/key") == second.get("/ledger/key") != key
    assert Cli(second).json("audit", "verify")["verified"]
    first.get("evidence", expect=409)


def test_the_whole_ledger_is_for_installation_roles(api):
    member = api.new_user("admin")

    for path in ("events", "leaves", "contents", "verification"):
        member.get(f"/ledger/{path}", expect=403)
    member.post("/ledger/key", expect=403)
    member.post("/scheduling/pause", expect=403)
    member.within("default").get("evidence", expect=404)
