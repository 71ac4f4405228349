from typing import Any

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class KafkaSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FLOWLEDGER_", env_ignore_empty=True, frozen=True)

    kafka_bootstrap_servers: str | None = None
    kafka_options: dict[str, Any] = Field({}, repr=False)
