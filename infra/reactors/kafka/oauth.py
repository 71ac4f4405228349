"""Tokens for SASL's OAUTHBEARER. The library wants an object here, which no setting can hold."""

import time
from pathlib import Path
from typing import Any

import httpx
from kafka.net.sasl.oauth import AbstractTokenProvider  # type: ignore[import-untyped]

OPTIONS = frozenset(
    f"sasl_oauth_{name}"
    for name in ("token_url", "client_id", "client_secret", "scope", "token_file", "extensions")
)


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """From a file that something else keeps fresh, or by OAuth's client credentials grant."""

    def __init__(self, options: dict[str, Any], timeout: float) -> None:
        self._options = {
            name.removeprefix("sasl_oauth_"): options[name] for name in OPTIONS & options.keys()
        }
        given = self._options.keys()
        if "token_file" not in given and not given >= {"token_url", "client_id", "client_secret"}:
            raise ValueError(
                "OAUTHBEARER needs sasl_oauth_token_url, sasl_oauth_client_id and "
                "sasl_oauth_client_secret in FLOWLEDGER_KAFKA_OPTIONS, or sasl_oauth_token_file."
            )
        self._timeout, self._token, self._renew_at = timeout, "", 0.0

    def token(self) -> str:
        if path := self._options.get("token_file"):
            return Path(path).read_text().strip()
        if (now := time.monotonic()) >= self._renew_at:
            try:
                grant = self._ask()
                self._token, life = grant["access_token"], float(grant.get("expires_in", 0))
            except (httpx.HTTPError, ValueError, KeyError) as error:
                raise ConnectionError(f"sasl_oauth_token_url gave no token: {error}") from None
            self._renew_at = now + life / 2
        return self._token

    def extensions(self) -> dict[str, str]:
        return dict(self._options.get("extensions", {}))

    def _ask(self) -> Any:
        options = self._options
        scope = {"scope": options["scope"]} if "scope" in options else {}
        answer = httpx.post(
            options["token_url"],
            data={"grant_type": "client_credentials"} | scope,
            auth=(options["client_id"], options["client_secret"]),
            timeout=self._timeout,
        )
        if not answer.is_success:
            raise ValueError(f"it answered {answer.status_code} {answer.text[:200]}")
        return answer.json()
