"""Exports and evidence packs of a ledger that has forgotten something."""

import json
from itertools import count

import pytest

from api.cli.session import Session
from domain.audit.evidence import Packer
from infra.audit import contents
from tests.support.cli import Cli, invoke
from tests.support.client import shell

ANN = "ann@example.org"


@pytest.fixture
def cli(admin):
    admin.apply("w", {"a": shell("echo ${who}", params={"who": "all"})})
    admin.run("w", params={"who": ANN})
    return Cli(admin)


def erase(admin):
    assert admin.post("erasures", {"containing": ANN, "reason": "asked"})["state"] == "completed"


def test_an_export_takes_in_an_erasure_that_overtakes_it(admin, cli, tmp_path, monkeypatch):
    stream = Session.stream

    def overtaken(self, path, **query):
        if path == "/ledger/contents" and not query["after"]:
            erase(admin)  # the log's hash has been read, and now the log is gone
        return stream(self, path, **query)

    monkeypatch.setattr(Session, "stream", overtaken)
    cli("audit", "export", tmp_path / "export")

    assert invoke("audit", "verify", tmp_path / "export").code == 0


def test_a_pack_holds_the_erasure_that_accounts_for_what_it_lacks(admin, cli, tmp_path):
    pack, instance = tmp_path / "pack", admin.instance("w.a")["id"]
    erase(admin)

    cli("audit", "evidence", pack, "--instance", instance)

    assert invoke("audit", "verify", pack).code == 0
    assert ANN not in pack.read_text()
    *events, order, seal = pack.read_text().splitlines(keepends=True)
    assert json.loads(json.loads(order)["event"])["type"] == "flowledger.erasure.ordered"
    pack.write_text("".join([*events, seal]))
    assert "no erasure covers" in invoke("audit", "verify", pack).err


def test_a_pack_that_an_erasure_overtakes_accounts_for_it(admin, cli, tmp_path, monkeypatch):
    header = Packer.header

    def overtaken(*arguments, **options):
        erase(admin)  # its checkpoint is signed, and its events are yet to be read
        return header(*arguments, **options)

    monkeypatch.setattr(Packer, "header", overtaken)

    pack = tmp_path / "pack"
    pack.write_bytes(admin.send("GET", "evidence").content)

    assert invoke("audit", "verify", pack).code == 0
    *events, later, order, seal = pack.read_text().splitlines(keepends=True)
    unproved = json.dumps(json.loads(later) | {"consistency": []}) + "\n"
    for ending in ([order, seal], [unproved, order, seal], [later, seal]):
        pack.write_text("".join([*events, *ending]))
        assert invoke("audit", "verify", pack).code == 1


@pytest.mark.parametrize("reads_before", [0, 1], ids=["before its log", "within its log"])
def test_a_verification_takes_in_an_erasure_that_overtakes_it(admin, monkeypatch, reads_before):
    admin.apply("w", {"a": shell("echo ${who}; seq 200000", params={"who": ""})})
    admin.run("w", params={"who": ANN})
    read, reads = contents.read_portion, count()

    def overtaken(*arguments):
        if next(reads) == reads_before:
            erase(admin)
        return read(*arguments)

    monkeypatch.setattr(contents, "BYTES_A_READ", 1)
    monkeypatch.setattr(contents, "read_portion", overtaken)

    assert Cli(admin).json("audit", "verify")["erased"]
