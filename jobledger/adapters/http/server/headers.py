"""Headers for every answer. What jobs print must never be cached, or taken for a page."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_NO_CONTENT = b"default-src 'none'; frame-ancestors 'none'"


def with_safe_headers(app: ASGIApp, policy: bytes = _NO_CONTENT) -> ASGIApp:
    safe = [
        (b"x-content-type-options", b"nosniff"),
        (b"cache-control", b"no-store"),
        (b"content-security-policy", policy),
    ]

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *safe]
            await send(message)

        await app(scope, receive, send_safely)

    return serve
