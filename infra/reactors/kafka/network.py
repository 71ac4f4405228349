"""kafka-python's connections, made to say why they failed. By itself it only reports a time-out."""

from typing import Any

from kafka import errors  # type: ignore[import-untyped]
from kafka.net.compat import KafkaNetClient  # type: ignore[import-untyped]
from kafka.net.manager import KafkaConnectionManager  # type: ignore[import-untyped]
from kafka.net.selector import NetworkSelector  # type: ignore[import-untyped]


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    failure: Exception | None = None

    async def _connect(self, node: Any, conn: Any, **options: Any) -> None:
        await super()._connect(node, conn, **options)
        failure = conn.init_future.exception
        # The last try is cut short by the caller's deadline, and says less than those before it.
        if not (self.failure and _is_time_out(failure)):
            self.failure = failure


class Network(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        selector = NetworkSelector(**config)
        self._connections = _Connections(selector, **config)
        super().__init__(selector, self._connections)

    def explain(self, error: object) -> str:
        """Why nothing came of a request: the last connection's failure, or else `error`."""
        cause = self._connections.failure or error
        text = str(cause).removeprefix("KafkaConnectionError: ")
        config = self._connections.config
        if isinstance(cause, errors.UnsupportedSaslMechanismError):
            return f"The brokers do not offer the SASL mechanism {config['sasl_mechanism']}."
        if isinstance(cause, errors.SaslAuthenticationFailedError):
            return f"The brokers refused the SASL credentials: {text}"
        if "CERTIFICATE_VERIFY_FAILED" in text:
            return f"The broker's TLS certificate is not trusted (see ssl_cafile): {text}"
        if text.startswith("Handshake failed") or "SSL" in text:
            return f"TLS failed (see security_protocol and ssl_certfile): {text}"
        if "reset" in text or "disconnected" in text:
            protocol = config["security_protocol"]
            return f"The broker hung up. Does its listener speak {protocol}? {text}"
        return f"The brokers cannot be reached: {text}"


def _is_time_out(failure: Exception | None) -> bool:
    return isinstance(failure, errors.KafkaTimeoutError | errors.RequestTimedOutError) or (
        "timed out" in str(failure)
    )
