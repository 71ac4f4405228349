"""How the things that several verbs show are laid out."""

from datetime import datetime
from typing import Any

from api.cli.tables import Column, Row, cell, table
from flowledger.values import Document

LONGEST_VALUE = 40
MOST_CHANGES = 4


def event_name(row: Row) -> str:
    return str(row["type"]).removeprefix("flowledger.")


def took(row: Row) -> str | None:
    if not (row["started_at"] and row["ended_at"]):
        return None
    start, end = (datetime.fromisoformat(row[key]) for key in ("started_at", "ended_at"))
    return f"{(end - start).total_seconds():.2f}s"


def brief(value: Any) -> str:
    text = "''" if value == "" else cell(value) or "none"
    return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 1]}…"


def _change(name: str, before: Any, after: Any) -> str:
    if name == "code":
        return name
    was = "" if before is None else f"{brief(before)} → "
    return f"{name}: {was}{brief(after)}"


def _changes(operation: Row) -> str:
    before, after = operation["before"], operation["after"]
    names = (name for name in before | after if name != "origin")  # which has its own column
    changes = [_change(name, before.get(name), after.get(name)) for name in names]
    if len(changes) > MOST_CHANGES:
        changes[MOST_CHANGES:] = [f"{len(changes) - MOST_CHANGES} more"]
    return "; ".join(changes)


def erasure(answer: Document) -> str:
    counts, state = answer["counts"], answer["state"]
    amount = f"{counts['values']:,} values, {counts['logs']:,} logs and {counts['files']:,} files"
    head = {
        None: f"Found {amount}.",
        "pending": f"{answer['id']} would erase {amount}.",
        "completed": f"{answer['id']} erased {amount}.",
    }.get(state, f"{answer['id']} is {state}. {cell(answer['message'])}".strip())
    about = [f"By {cell(answer['by'])}: {cell(answer['reason'])}"] if state else []
    columns: tuple[Column, ...] = ("position", ("event", event_name), "subject", "fields")
    parts = [table(answer["found"], *columns)] if answer["found"] else []
    if kept := answer["not_erased"]:
        parts.append(f"Not erased ({counts['not_erased']:,}):\n{table(kept, *columns, 'cause')}")
    return "\n\n".join([*parts, "\n".join([head, *about])])


def _state(instance: Row) -> str:
    cause = instance["waiting_for"] if instance["state"] == "waiting" else None
    return f"{instance['state']} ({cause})" if cause else str(instance["state"])


INSTANCES: tuple[Column, ...] = (
    "id",
    "task",
    "scheduled_at",
    ("state", _state),
    "attempts",
    ("took", took),
    ("result", lambda instance: instance["message"] or instance["outputs"]),
)
LISTS: dict[str, tuple[Column, ...]] = {
    "instances": (*INSTANCES[:2], "kind", *INSTANCES[2:]),
    "tasks": (
        ("task", lambda task: task["address"]),
        ("type", lambda task: task["definition"].get("type")),
        ("live", lambda task: task["production_version"]),
        *("status", "owner", "locked_by", "frozen", "orphaned"),
    ),
}
OPERATIONS: tuple[Column, ...] = (
    "position",
    "time",
    "actor",
    ("event", event_name),
    "name",
    "reason",
    ("commit", lambda row: commit(row["after"].get("origin"))),
    ("change", _changes),
)
COMMIT: Column = ("commit", lambda row: commit(row["origin"]))
VERSIONS: tuple[Column, ...] = (
    "version",
    "time",
    "actor",
    "change",
    "status",
    COMMIT,
    "description",
)


def commit(origin: Document | None) -> str | None:
    if not origin:
        return None
    return f"{(origin.get('commit') or 'none')[:12]}{' (dirty)' if origin['dirty'] else ''}"


def difference(diff: Document) -> str:
    rows = [{"setting": name, **change} for name, change in diff["properties"].items()]
    parts = [diff["code"].rstrip("\n"), table(rows, "setting", "before", "after") if rows else ""]
    return "\n\n".join(filter(None, parts)) or "They are the same."


def graph(graph: Document) -> str:
    upstreams: dict[str, list[str]] = {}
    for edge in graph["edges"]:
        window = "" if edge["window"] == "overlap" else f" ({cell(edge['window'])})"
        upstreams.setdefault(edge["downstream"], []).append(edge["upstream"] + window)
    nodes = sorted(graph["nodes"], key=lambda node: node["level"])
    after = ("after", lambda node: upstreams.get(node["task"]))
    lines = [table(nodes, "level", "task", "type", "owner", "frozen", after)]
    if graph["triggers"]:
        lines.append(table(graph["triggers"], "trigger", "relation", "task", "window"))
    if counts := graph["downstream_by_level"]:
        lines.append(f"Downstream by level: {cell(counts)}")
    lines += [f"{cell(name)}: {cell(tasks)}" for name, tasks in (graph["groups"] or {}).items()]
    if graph["truncated"]:
        lines.append("The graph is cut short. Ask for fewer levels.")
    return "\n".join(lines)


def explanation(explained: Document) -> str:
    remedy = f"\nTo release it: {explained['command']}" if explained["command"] else ""
    return f"{explained['summary']}{remedy}"
