"""Folders, patterns and objects, and loading each file once."""

import hashlib
import os
from datetime import date
from decimal import Decimal
from threading import Barrier

import pyarrow as pa
import pyarrow.parquet
import pytest

from infra.task_types.storage.objects import Bucket
from infra.task_types.sync.loaded_files import LoadedFiles
from infra.worker.running import Failed
from tests.task_types.syncing import csv, file, ids, sync, table
from tests.task_types.warehouse import Warehouse, ran


@pytest.fixture
def shop(warehouse_on):
    return warehouse_on("sqlite")


@pytest.fixture
def lake(project, bucket):
    return Warehouse(project, "s3", bucket.url)


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pa.parquet.write_table(pa.table(columns), path)


def each_once(folder, warehouse, **settings):
    origin = file(folder / "*.csv")
    return sync(origin, table(warehouse), mode="incremental", types={"id": "integer"}, **settings)


def test_each_file_is_loaded_once_with_its_list(here, warehouse, tmp_path, monkeypatch):
    task = each_once(tmp_path, warehouse)
    assert here.outputs(task) == {"rows": "0"}
    csv(tmp_path, "id,name\n1,a\n", "1.csv")
    csv(tmp_path, "Name;ID\r\nb;2\r\n", "it's 100% \\ :2.csv")
    assert here.outputs(task) == {"rows": "2"}

    csv(tmp_path, "id,name\n1,a\n", "1.csv")  # sent again, as it was
    csv(tmp_path, "id,name\n3,c\n", "3.csv")
    csv(tmp_path, "id,name\n4,d\nfive,e\n", "4.csv")
    assert here.failure(task).startswith(f"{tmp_path}/4.csv: Row 2, column id")
    csv(tmp_path, "", "4.csv")  # not written yet

    def record_and_fail(self, record=LoadedFiles.record):
        record(self)
        raise Failed("Just before the commit.")

    with monkeypatch.context() as patch:
        patch.setattr(LoadedFiles, "record", record_and_fail)
        here.failure(task)
    assert [here.outputs(task)["rows"] for _ in range(2)] == ["1", "0"]
    assert warehouse.rows("select * from t order by id") == [(1, "a"), (2, "b"), (3, "c")]

    warehouse.rows("drop table t")
    assert here.outputs(task) == {"rows": "3"}


def test_a_changed_file_needs_a_key_and_the_later_file_wins(here, shop, tmp_path):
    csv(tmp_path, "id,name\n1,a\n", "1.csv")
    here.outputs(each_once(tmp_path, shop))
    before = (tmp_path / "1.csv").stat()
    csv(tmp_path, "id,name\n1,b\n", "1.csv")
    os.utime(tmp_path / "1.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "1.csv has changed since" in here.failure(each_once(tmp_path, shop))

    csv(tmp_path, "id,name\n2,old\n", "2.csv")
    csv(tmp_path, "id,name\n2,new\n", "3.csv")
    assert here.outputs(task := each_once(tmp_path, shop, key=["id"])) == {"rows": "3"}
    assert shop.rows("select * from t order by id") == [(1, "b"), (2, "new")]

    csv(tmp_path, "id,name\n4,x\n4,y\n", "4.csv")
    csv(tmp_path, "id,name\n5,z\n", "5.csv")
    assert "/4.csv: Each row needs a key of its own" in here.failure(task)


def test_a_changed_file_has_its_partition_replaced(here, shop, tmp_path):
    def task(day):
        return each_once(tmp_path / f"day={day}", shop, partition={"day": day})

    for day, name, id in (("mon", "a", 1), ("tue", "a", 2), ("tue", "b", 3)):
        (tmp_path / f"day={day}").mkdir(exist_ok=True)
        csv(tmp_path, f"id\n{id}\n", f"day={day}/{name}.csv")
        assert here.outputs(task(day)) == {"rows": "1"}
    csv(tmp_path, "id\n4\n", "day=tue/a.csv")
    assert [here.outputs(task("tue"))["rows"] for _ in range(2)] == ["2", "0"]
    assert shop.rows("select * from t order by id") == [(1, "mon"), (3, "tue"), (4, "tue")]

    (tmp_path / "day=tue/b.csv").unlink()
    csv(tmp_path, "id\n5\n", "day=tue/a.csv")
    assert "b.csv, which is gone" in here.failure(task("tue"))


def test_a_change_of_mode_loads_no_file_twice(here, shop, tmp_path):
    task = each_once(tmp_path, shop)
    csv(tmp_path, "id\n1\n", "1.csv")
    here.outputs(task | {"mode": "overwrite"})
    assert "in another mode" in here.failure(task)

    csv(tmp_path, "id\n2\n", "2.csv")
    here.outputs(task | {"mode": "overwrite"})
    assert here.outputs(task) == {"rows": "0"}
    assert ids(shop) == [1, 2]


def test_partition_folders_are_columns_and_types_widen(here, warehouse_on, tmp_path):
    parquet(tmp_path / "day=2027-01-01/zip=00501/0.parquet", n=[1], note=[None])
    parquet(tmp_path / "day=2027-01-02/zip=a%2Fb/0.parquet", note=[7], n=[2.5])
    parquet(
        tmp_path / "day=2027-01-03/zip=__HIVE_DEFAULT_PARTITION__/0.parquet",
        n=[3],
        note=[8],
        new=[True],
    )
    (tmp_path / "_SUCCESS").write_text("{}")
    (tmp_path / "latest").symlink_to(tmp_path / "day=2027-01-02")
    task = sync(
        file(tmp_path), table(warehouse := warehouse_on("postgresql")), types={"day": "date"}
    )

    here.outputs(task)

    assert warehouse.rows("select * from t order by day") == [
        (1, None, date(2027, 1, 1), "00501", None),
        (Decimal("2.5"), 7, date(2027, 1, 2), "a/b", None),
        (3, 8, date(2027, 1, 3), None, True),
    ]
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log/0.json").write_text("{}")
    assert "is a Delta table" in here.failure(task)


def test_files_that_do_not_belong_together_are_refused(here, tmp_path):
    task = sync(file(tmp_path), file(tmp_path / "all.csv"))
    assert "no file with content matches" in here.failure(task)
    csv(tmp_path, "id,name\n1,a\n", "1.csv")
    assert [here.outputs(task)["rows"] for _ in range(2)] == ["1", "1"]
    csv(tmp_path, "id\n2\n", "2.csv")
    assert "2.csv has no column 'name'" in here.failure(task)
    assert here.outputs(task | {"columns": {"id": "id"}}) == {"rows": "2"}
    csv(tmp_path, "Read me", "notes.txt")
    assert "notes.txt: Its suffix does not tell" in here.failure(task)


@pytest.mark.parametrize("name", ["a.csv.zst", "a.jsonl.zst", "a.parquet"])
def test_objects_are_written_added_to_and_read(here, lake, bucket, tmp_path, name):
    there = file(bucket.path(name), source=lake.name)
    for id in (1, 2):
        here.outputs(sync(csv(tmp_path, f"id\n{id}\n"), there, mode="append"))
    assert "is no integer" in here.failure(
        sync(csv(tmp_path, "id\nx\n"), there, types={"id": "int"})
    )

    here.outputs(sync(there, file(tmp_path / "out.csv")))
    assert (tmp_path / "out.csv").read_text() == '"id"\n"1"\n"2"\n'
    here.outputs(sync(there | {"format": "plain"}, file(tmp_path / name)))
    assert (tmp_path / name).read_bytes() == bucket.get(name)

    bucket.put(name, bucket.get(name)[:-3])
    assert f"{name} cannot be read" in here.failure(sync(there, file(tmp_path / "out.csv")))


def test_objects_are_downloaded_together_and_read_in_order(here, lake, bucket, shop, monkeypatch):
    all_begun, download = Barrier(3, timeout=30), Bucket.download

    def together(*given):
        all_begun.wait()
        download(*given)

    for id in (1, 2, 3):
        bucket.put(f"in/{id}.csv", f"id\n{id}\n".encode())
    monkeypatch.setattr(Bucket, "download", together)
    here.outputs(sync(file(bucket.path("in/"), source=lake.name), table(shop)))
    assert shop.rows("select id from t") == [("1",), ("2",), ("3",)]


@pytest.mark.slow
def test_provenance_names_the_objects_that_each_attempt_read(project, lake, bucket, shop):
    origin = file(bucket.path("in/${part}/"), source=lake.name)
    task = sync(origin, table(shop), mode="incremental", params={"part": ""})
    project.apply("lake", {"load": task})

    def files_read(part):
        run = project.post("workflows/lake/run", {"params": {"part": part}})
        assert ran(project, run).state == "succeeded"
        [instance] = project.items("instances", run=run["id"])
        return project.get(f"instances/{instance['id']}/provenance")["files"]

    for id in (1, 2):
        bucket.put(f"in/eu/{id}.csv", content := f"id\n{id}\n".encode())
        assert files_read("*") == []  # a value from outside is no wildcard
        assert files_read("eu") == [
            {
                "path": bucket.path(f"in/eu/{id}.csv"),
                "size": 5,
                "sha256": hashlib.sha256(content).hexdigest(),
                "etag": hashlib.md5(content).hexdigest(),
            }
        ]
    assert ids(shop) == ["1", "2"]
    assert lake.ask("test")["ok"]
