"""A trigger as it is written in a task's `listens`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer

from domain.kernel.model import Written
from domain.kernel.names import Name
from domain.schedules.windows import Window
from domain.triggers.trigger import Limit

MOST_TRIGGERS = 32
MOST_PERIODS_AWAITED = 5000  # an attempt's event names an occurrence for each

# The kinds under which the `USES` index finds the tasks around a trigger.
AWAITED, STARTING, EMITTED = "awaited trigger", "starting trigger", "emitted trigger"


class Listen(Written):
    trigger: Name
    window: Window = "overlap"
    wait_limit: Limit | None = Field(None, description="The instance fails after this long.")

    def shortest(self) -> Any:
        return self.trigger if self.model_fields_set == {"trigger"} else self.as_written()

    @staticmethod
    def upcast(stored: Any) -> Any:
        return {"trigger": stored} if isinstance(stored, str | int) else stored


WrittenListen = Annotated[
    Listen,
    BeforeValidator(Listen.upcast, json_schema_input_type=str | Listen),
    PlainSerializer(Listen.shortest),
]
