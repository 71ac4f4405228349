"""The graph around a task, or of a workflow, expanded so many levels up and down."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal

from commands.instances.making import hold_on
from commands.tasks.dependencies import Link, Side, links_down, links_up
from commands.tasks.lookup import visible_name
from commands.triggers.ties import TriggerTie, ties_of
from commands.work import Reader
from domain.kernel.model import Model
from domain.tasks.task import Task

MOST_NODES = 20_000

Grouping = Literal["workflow", "owner", "project", "priority"]


class Node(Model):
    id: str
    task: str
    level: int
    """Negative upstream, positive downstream."""
    project: str
    workflow: str | None
    owner: str
    type: str | None
    priority: int
    frozen: bool
    """By itself, its workflow or its project."""
    in_production: bool


class Arrow(Model):
    upstream: str
    downstream: str
    window: Any


class Graph(Model):
    nodes: list[Node]
    edges: list[Arrow]
    triggers: list[TriggerTie]
    downstream_by_level: dict[int, int]
    groups: dict[str, list[str]] | None
    truncated: bool


def graph_around(
    reader: Reader, roots: Sequence[Task], side: Side, up: int, down: int, group_by: Grouping | None
) -> Graph:
    found = {task.id: (task, 0) for task in roots}
    links = list(_links_up(reader, roots, side)) if not up else []
    for follow, levels, sign in ((_links_up, up, -1), (links_down, down, 1)):
        frontier, level = list(roots), 0
        while frontier and (level := level + 1) <= levels and len(found) <= MOST_NODES:
            reached = list(follow(reader, frontier, side))
            links += reached
            ends = (link.upstream if sign < 0 else link.downstream for link in reached)
            frontier = list({task.id: task for task in ends if task.id not in found}.values())
            found.update({task.id: (task, sign * level) for task in frontier})
    home = roots[0].project if roots else ""
    nodes = {
        id: _node(reader, task, level, side, home)
        for id, (task, level) in islice(found.items(), MOST_NODES)
    }
    arrows = {(link.upstream.id, link.downstream.id, link.edge.window): link for link in links}
    return Graph(
        nodes=list(nodes.values()),
        edges=[
            Arrow(upstream=nodes[a].task, downstream=nodes[b].task, window=_window(link))
            for (a, b, _), link in arrows.items()
            if a in nodes and b in nodes
        ],
        triggers=[
            tie
            for id, node in nodes.items()
            for tie in ties_of(reader, found[id][0], node.task, side == "production")
        ],
        downstream_by_level=Counter(level for _, level in found.values() if level > 0),
        groups=_groups(nodes.values(), group_by, home) if group_by else None,
        truncated=len(found) > MOST_NODES,
    )


def _links_up(reader: Reader, tasks: Sequence[Task], side: Side) -> Iterator[Link]:
    return (link for task in tasks for link in links_up(reader, task, side))


def _groups(nodes: Iterable[Node], by: Grouping, home: str) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for node in nodes:
        key = str(getattr(node, by))
        if by == "workflow":  # tasks that stand alone go under the empty name
            key = ("" if node.project == home else f"{node.project}:") + (node.workflow or "")
        groups.setdefault(key, []).append(node.task)
    return groups


def _window(link: Link) -> Any:
    return link.edge.as_written().get("window", link.edge.window)


def _node(reader: Reader, task: Task, level: int, side: Side, home: str) -> Node:
    definition = (task.live if side == "production" and task.live else task.draft).definition
    return Node(
        id=task.id,
        task=visible_name(reader, task, home),
        level=level,
        project=task.project,
        workflow=task.address.workflow,
        owner=task.owner,
        type=definition.type,
        priority=definition.priority,
        frozen=hold_on(reader, task) is not None,
        in_production=task.live is not None,
    )
