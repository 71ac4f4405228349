from tests.support.client import shell


def test_a_project_and_its_people(cli, api):
    name = f"{api.project} 二"
    cli("project", "create", name, "--timezone", "Asia/Shanghai")
    assert name in cli("project", "list", "--all").out
    assert "Asia/Shanghai" in cli("project", "show", name).out
    user = f"{api.project}@example.org"
    cli("user", "create", user)
    cli("--project", name, "member", "set", user, "developer", "operator")
    assert "developer, operator" in cli("member", "list", "--project", name).out
    assert user not in cli("member", "list").out

    token = cli("token", "create", user, "--expires-in", "1d").out.strip()
    assert cli.json("whoami", "--token", token)["projects"] == {name: ["developer", "operator"]}
    assert token.partition(".")[0] in cli("token", "list", "--token", token).out
    cli("member", "remove", user, "--project", name)
    cli("user", "roles", user, "auditor")
    assert "auditor" in cli("user", "show", user).out
    assert cli.json("user", "roles", user, "none")["roles"] == []
    cli("token", "revoke", token, "--user", user)
    assert "revoked" in cli("whoami", "--token", token, expect=1).err
    assert cli.json("user", "disable", user)["disabled"]
    assert not cli.json("user", "enable", user)["disabled"]
    assert user in cli("user", "list", "--all").out


def test_secrets_come_from_standard_input_and_never_come_out(cli, api):
    cli("secret", "set", "KEY", stdin="s3 cret\r\n")
    cli("source", "set", "db", stdin="postgresql://me:hunter2@db.invalid/sales\n")
    api.apply("w", {"a": shell('[ "$KEY" = "s3 cret" ]', secrets=["KEY"])})
    cli("run", "w", "--wait")
    for kind, name in {"secret": "KEY", "source": "db"}.items():
        shown = cli(kind, "list").out + cli(kind, "show", name).out
        assert name in shown
        assert "s3 cret" not in shown
        assert "hunter2" not in shown
    cli("workflow", "delete", "w")
    assert cli.json("secret", "delete", "KEY")["deleted"]
    assert cli.json("source", "delete", "db")["deleted"]


def test_folders(cli):
    cli("folder", "create", "财务/daily reports")
    assert "daily reports" in cli("tree", "-q", "daily").out
    cli("folder", "delete", "财务/daily reports")
    assert "daily" not in cli("tree").out
