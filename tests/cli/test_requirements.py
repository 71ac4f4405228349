from pathlib import Path

from tests.support.wheels import Wheels

FLOW = """\
workflow: sales
defaults: {requirements: ../needs/daily.txt}
tasks:
  load: {type: python, include: ../wheels, code: "import near; print('near', near.VERSION)"}
"""


def test_a_requirements_file_is_shipped_with_those_that_it_names(cli, write):
    write("flowledger.yaml", "")
    write("needs/daily.txt", "\ufeff-r ../base.txt\r\n")
    base = Path(write("base.txt", "--no-index\n--find-links wheels\nnear==1.0  # for now\n"))
    for version in ("1.0", "2.0"):
        Wheels(base.parent / "wheels").add("near", version)
    flow = write("flows/sales.yaml", FLOW)

    cli("apply", flow, "--submit")
    cli("run", "sales", "--wait")

    assert "near 1.0" in cli("logs", "sales.load").out
    assert cli.json("audit", "provenance", "sales.load")["packages"] == ["near==1.0"]
    assert not cli.json("apply", flow, "--submit")["changed"]
    write("base.txt", base.read_text().replace("1.0", "2.0"))
    cli("apply", flow, "--submit")
    assert "+near==2.0" in cli("diff", "sales.load", "--from", "v1", "--to", "v2").out
