"""No table but the target changes."""

import pytest

from tests.task_types.running import failure, outputs
from tests.task_types.syncing import csv, ids, sync, table
from tests.task_types.warehouse import Warehouse


@pytest.mark.parametrize(("engine", "action"), [("postgresql", "cascade"), ("mysql", "set null")])
def test_rows_that_refer_to_the_target_stay(here, warehouse_on, tmp_path, engine, action):
    shop = warehouse_on(engine)
    shop.rows("create table t (id int primary key, name varchar(9))")
    shop.rows(
        "create table child (id int, foreign key (id) references t (id) "
        f"on delete {action} on update cascade)"
    )
    shop.rows("insert into t values (1, 'a'), (2, 'b')")
    shop.rows("insert into child values (1)")

    def task(rows, **settings):
        return sync(csv(tmp_path, f"id,name\n{rows}"), table(shop), **settings)

    assert here.outputs(task("1,c\n3,d\n", mode="overwrite")) == {"rows": "2"}
    assert "Rows of child refer" in here.failure(task("3,d\n", mode="overwrite"))
    assert "Rows of child refer" in here.failure(task("4,c\n", partition={"name": "c"}))
    assert "child would change too" in here.failure(task("4,c\n", key="name"))
    assert shop.rows("select * from t order by id") == [(1, "c"), (3, "d")]
    assert ids(shop, "child") == [1]


@pytest.mark.parametrize("warehouse", ["postgresql", "sqlite", "mysql"], indirect=True)
def test_an_overwrite_spares_heirs_and_refuses_a_trigger_that_removes(here, warehouse, tmp_path):
    warehouse.rows("create table t (id int)")
    warehouse.rows("create table other (id int)")
    warehouse.rows("insert into other values (7)")
    task, body = (
        sync(csv(tmp_path, "id\n1\n"), table(warehouse), mode="overwrite"),
        "delete from other;",
    )
    action = f"begin {body} end"
    if warehouse.engine == "postgresql":
        warehouse.rows("alter table other inherit t")
        here.outputs(task)
        warehouse.rows(f"create function f() returns trigger language plpgsql as '{action}'")
        action = "execute function f()"
    warehouse.rows(f"create trigger tidy after delete on t for each row {action}")
    assert "its trigger tidy" in here.failure(task)
    assert ids(warehouse, "other") == [7]


@pytest.mark.parametrize("engine", ["postgresql", "mysql"])
def test_rows_that_refer_to_the_table_behind_a_view_stay(here, warehouse_on, tmp_path, engine):
    shop = warehouse_on(engine)
    for sql in (
        "create table base (id int primary key, name varchar(9))",
        "create table child (id int, foreign key (id) references base (id) "
        "on delete cascade on update cascade)",
        "insert into base values (1, 'a'), (2, 'b')",
        "insert into child values (1)",
        "create view t as select * from base",
        "create view renamed as select id as n, name from t",
    ):
        shop.rows(sql)

    def task(content, view, **settings):
        return sync(csv(tmp_path, content), table(shop, view), **settings)

    here.outputs(task("id,name\n1,c\n", "t", mode="overwrite"))
    assert "Rows of child refer" in here.failure(task("id,name\n3,c\n", "t", mode="overwrite"))
    assert "child refers" in here.failure(task("n,name\n1,c\n", "renamed", mode="overwrite"))
    assert "child would change" in here.failure(task("n,name\n3,c\n", "renamed", key="name"))
    assert (shop.rows("select * from base"), ids(shop, "child")) == ([(1, "c")], [1])


def test_a_foreign_key_that_mysql_hides_from_the_account_does_not_cascade(
    project, warehouse_on, tmp_path
):
    shop = warehouse_on("mysql")
    for sql in (
        "create table t (id int primary key)",
        "create table child (id int, foreign key (id) references t (id) on delete cascade)",
        "create table strict (id int, foreign key (id) references t (id))",
        "insert into t values (1)",
        "insert into child values (1)",
        "create user loader@localhost identified by 'p@ss/word'",
        "grant select, insert, delete on t to loader@localhost",
    ):
        shop.rows(sql)
    limited = Warehouse(project, "mysql", shop.url.replace("app:", "loader:"))
    task = sync(csv(tmp_path, "id\n1\n2\n"), table(limited), mode="overwrite")
    outputs(project, task)
    assert (ids(shop), ids(shop, "child")) == ([1, 2], [1])
    shop.rows("insert into strict values (2)")
    assert "1451" in failure(project, task)


def test_a_rule_may_not_remove_rows_elsewhere_nor_double_them(here, warehouse_on, tmp_path):
    shop = warehouse_on("postgresql")
    shop.rows("""
        create table t (id int); create table heir () inherits (t);
        create function route() returns trigger language plpgsql
            as 'begin insert into heir values (new.id); return null; end';
        create trigger route before insert on t for each row execute function route()""")
    task = sync(csv(tmp_path, "id\n1\n"), table(shop), mode="overwrite")
    here.outputs(task)
    assert "would be there twice" in here.failure(task)
    shop.rows("create rule tidy as on delete to t do also delete from heir")
    assert "tidy, which removes rows" in here.failure(task)
    assert ids(shop) == [1]
