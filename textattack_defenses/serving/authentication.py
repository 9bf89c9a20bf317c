"""Bearer token authentication, before any of a request's body is read."""

import hashlib
import hmac

from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from textattack_defenses.errors import InputError


def check_token(token: str) -> None:
    """Check that a token can be sent in a header.

    Args:
        token: The secret.

    Raises:
        InputError: If it is empty, or not one line of ASCII without surrounding spaces.
    """
    if not (token and token.isascii() and token.isprintable() and token == token.strip()):
        raise InputError("The token must be one non-empty line of ASCII characters.")


class TokenMiddleware:
    """Answers status 401 unless a request has the header `Authorization: Bearer TOKEN`.

    Args:
        app: The protected application.
        token: The secret.
        public_path: The one path that needs no token.
    """

    def __init__(self, app: ASGIApp, token: str, public_path: str) -> None:
        self._app = app
        self._token_digest = hashlib.sha256(token.encode()).digest()
        self._public_path = public_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and not self._is_authorized(scope):
            content = {"detail": "The bearer token is missing or wrong."}
            app = JSONResponse(content, 401, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)

    def _is_authorized(self, scope: Scope) -> bool:
        if scope["path"].removeprefix(scope.get("root_path", "")) == self._public_path:
            return True
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        # Digests have equal lengths, so the comparison's time does not reveal the token's length.
        is_equal = hmac.compare_digest(hashlib.sha256(token.strip()).digest(), self._token_digest)
        return is_equal and scheme.lower() == b"bearer"
