from domain.task_types.base import TaskType


class Virtual(TaskType):
    """It runs nothing: a point where dependencies join."""

    name = "virtual"
