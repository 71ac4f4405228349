"""What keeps other sites, and text that users wrote, from acting in a signed-in browser."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request

from domain.kernel.errors import Forbidden
from infra.server.settings import Settings

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def require_known_host(request: Request, settings: Settings) -> None:
    """Another site can point a name of its own at this server, but not an address or localhost."""
    host = _host(request)
    stated = settings.public_url and settings.public_url.host
    if host not in ("localhost", settings.host.lower(), stated) and not _is_address(host):
        raise Forbidden(
            f"The console is not served under the name {host!r}. If that is its address, "
            "start the server with FLOWLEDGER_PUBLIC_URL set to it."
        )


def is_https(request: Request, settings: Settings) -> bool:
    public = settings.public_url
    return bool(public and public.scheme == "https" and public.host == _host(request))


def require_own_origin(request: Request, settings: Settings) -> None:
    """SameSite is not enough: another port of this host is the same site."""
    own = [request.headers.get("host"), urlsplit(str(settings.public_url or "")).netloc or None]
    origin = request.headers.get("origin")
    is_foreign = origin is not None and origin.partition("://")[2] not in own
    if is_foreign or request.headers.get("sec-fetch-site") in ("same-site", "cross-site"):
        raise Forbidden("This request came from another site.")


def csrf_token(cookie: str) -> str:
    return hmac.digest(cookie.encode(), b"forms", "sha256").hex()


def require_csrf_token(request: Request, cookie: str) -> None:
    sent = request.headers.get("x-csrf-token", "")
    if not hmac.compare_digest(sent.encode(), csrf_token(cookie).encode()):
        raise Forbidden(
            "This page is from an earlier sign-in. Reload it, and try again.", earlier_sign_in=True
        )


def _host(request: Request) -> str:
    host = request.headers.get("host", "").lower()
    return host if host.endswith("]") else host.rsplit(":", 1)[0]


def _is_address(host: str) -> bool:
    try:
        ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True
