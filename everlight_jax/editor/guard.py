"""Keeps other web sites away from the editor.

Any page that the user has open can send requests to loopback. A foreign `Origin` gives away the
plain ones, and a foreign `Host` those made after pointing a DNS name at 127.0.0.1.
"""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, since an SSH tunnel may change it.
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def same_origin_only(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        refusal = PlainTextResponse("The editor answers only its own page, at 127.0.0.1.", 403)
        handler = app if scope["type"] != "http" or _is_own(scope) else refusal
        await handler(scope, receive, send_with_headers)

    return guarded


def _is_own(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    # A link from elsewhere may open the page, and nothing more.
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and scope["path"] != "/"
    own_origin = headers.get("origin") in (None, f"http://{host}")
    return bool(LOOPBACK.fullmatch(host)) and own_origin and not foreign
