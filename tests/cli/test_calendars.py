import pytest

DATES = ["2027-01-01", "2027-10-01..2027-10-07"]


@pytest.mark.parametrize(
    "content",
    [
        "2027-01-01\n2027-10-01..2027-10-07",
        "\ufeff# holidays\r\n2027-01-01  # New Year\r\n\r\n 2027-10-01 to 2027-10-07 \r\n",
        'Holiday,Date\n"New Year, observed",2027/1/1\n国庆节,2027-10-01..2027-10-07\n,\n',
        "2027 holidays;\n;\nDate;Name\n2027-01-01 00:00:00;a, b\n20271001..20271007;c\n",
        "n\tday\n1\t2027-01-01\n2\t2027-10-01..2027-10-07\n",
    ],
)
def test_dates_as_people_save_them(cli, write, content):
    answer = cli.json("calendar", "set", "off", "--skip", "--file", write("d.csv", content))
    assert answer["dates"] == {"skip": DATES}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("date\n2027-01-01\n01/02/2027\n", "d.csv:3: skip.1: '01/02/2027' is ambiguous"),
        ("1 Jan 2027\n2027-01-02\n", "d.csv:1: "),
        ("Jan 1\n2027-01-02\n", "d.csv:1: "),
        ("2027-01-01\n2027-02-30\n", "d.csv:2: "),
        ("name,date\na,2027-01-01\nb,\n", "d.csv:3: "),
        ("from,to\n2027-01-01,2027-01-03\n", "d.csv:2: There are several dates"),
        ("date\n", "holds no dates"),
    ],
)
def test_what_is_not_a_date_is_never_passed_over(cli, write, content, message):
    file = write("d.csv", content)
    assert message in cli("calendar", "set", "off", "--skip", "--file", file, expect=1).err


def test_a_named_column_shapes_a_schedule(cli, write):
    file = write("d.csv", "Announced,Day\n2026-06-01,2027-01-05\n")
    cli("calendar", "set", "open", "2027-01-09", "--run-on", "--file", file, "--column", "day")
    schedule = "{cycle: day, at: 02:00, timezone: Asia/Shanghai, calendar: open}"
    ticks = cli("preview", "schedule", schedule, "--after", "2027-01-01").out.splitlines()
    assert ticks[1] == "Tue 2027-01-05 02:00:00 +0800  2027-01-04T18:00:00Z"
    assert ticks[3] == "It has no more ticks."
    assert "run_on=2" in cli("calendar", "list").out
    assert "2027-01-09" in cli("calendar", "show", "open").out
    cli("calendar", "delete", "open")
    assert cli.json("calendar", "list")["items"] == []
