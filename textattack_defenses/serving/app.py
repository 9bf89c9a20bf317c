"""The ASGI application: `POST /predict`, `GET /health` and `GET /openapi.json`."""

import json
import logging
from collections.abc import Sequence
from functools import partial

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from textattack_defenses.defenses.base import Defense
from textattack_defenses.errors import InputError
from textattack_defenses.limits import MAX_TEXT_LENGTH
from textattack_defenses.serving import schemas
from textattack_defenses.serving.authentication import TokenMiddleware, check_token
from textattack_defenses.serving.batcher import Batcher, QueueFullError
from textattack_defenses.serving.config import ServerLimits
from textattack_defenses.text.pairs import Text, get_parts, join_parts
from textattack_defenses.victims.context import score_cache_scope

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")

_API_VERSION = "1"
_HEALTH_PATH = "/health"
_PROBE_TEXT = "This is a first request."
_ERROR_DESCRIPTIONS = {
    401: "The token is missing or wrong.",
    413: "The body is too large.",
    422: "The body is invalid, or has too many texts.",
    500: "The model failed on this request.",
    503: "The queue is full. Retry later.",
}
_logger = logging.getLogger(__name__)


def create_app(
    defense: Defense,
    *,
    limits: ServerLimits | None = None,
    token: str | None = None,
    allowed_hosts: Sequence[str] | None = LOOPBACK_HOSTS,
    details: bool = False,
) -> FastAPI:
    """Build an application that serves a defense, after scoring probe texts with it.

    Args:
        defense: The fitted defense. One thread calls it.
        limits: The bounds on requests and on the queue.
        token: The bearer token that all paths except `/health` require, or `None` for none.
        allowed_hosts: The accepted names in the `Host` header, or `None` for any. The check stops a
            web page from reaching a loopback server through DNS rebinding.
        details: Whether predictions have all fields of a `Verdict`. They help an attacker, and a
            retriever's contain training texts.

    Returns:
        The application.

    Raises:
        InputError: If `token` is invalid, or neither it nor `allowed_hosts` restricts access.
        Error: If the defense can score neither a text nor a pair.
    """
    if token is not None:
        check_token(token)
    elif allowed_hosts is None:
        raise InputError("A server that accepts any host needs `token`.")
    limits = limits or ServerLimits()
    part_counts = _probe_part_counts(defense)
    batcher = Batcher(partial(_predict_texts, defense, details), limits)
    request_model = schemas.build_request_model(limits.max_texts)
    metadata = {"label_names": defense.label_names} if defense.label_names else {}

    app = FastAPI(
        title="textattack-defenses",
        version=_API_VERSION,
        # The interactive pages load scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        max_body_size=limits.max_body_size,
        # Telemetry logs would contain the inputs of validation errors.
        telemetry={"logs": False},
        exception_handlers={RequestValidationError: _handle_validation_error},
    )
    if token is not None:
        app.add_middleware(TokenMiddleware, token=token, public_path=_HEALTH_PATH)
    if allowed_hosts is not None:
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts, www_redirect=False)

    @app.get(_HEALTH_PATH)
    async def get_health() -> dict[str, str]:
        """Answer once the model is loaded, even while it is busy."""
        return {"status": "ok"}

    @app.post(
        "/predict",
        response_model=schemas.PredictResponse,
        responses={
            status: {"model": schemas.ErrorResponse, "description": description}
            for status, description in _ERROR_DESCRIPTIONS.items()
        },
        # This only declares the scheme in the OpenAPI document. The middleware enforces it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],
    )
    async def predict_texts(body: request_model) -> Response:  # type: ignore[valid-type]
        """Classify texts or pairs."""
        texts: list[Text] = body.texts  # type: ignore[attr-defined]
        _check_texts(texts, part_counts)
        try:
            predictions = await batcher.submit_texts(texts)
        except QueueFullError:
            raise HTTPException(503, _ERROR_DESCRIPTIONS[503], {"Retry-After": "1"}) from None
        except Exception as error:
            # The exception's message and traceback may quote a text.
            _logger.error("Scoring %d text(s) raised %s.", len(texts), type(error).__name__)
            raise HTTPException(500, _ERROR_DESCRIPTIONS[500]) from None
        # Unlike FastAPI's encoder, this escapes a lone surrogate in a restored text.
        content = json.dumps({"predictions": predictions, **metadata})
        return Response(content, media_type="application/json")

    return app


def _predict_texts(defense: Defense, details: bool, texts: list[Text]) -> list[dict[str, object]]:
    with score_cache_scope():
        records = [verdict.to_record(defense.label_names) for verdict in defense.inspect(texts)]
    if details:
        return records
    public_keys = schemas.Prediction.model_fields
    return [{key: record[key] for key in public_keys if key in record} for record in records]


def _probe_part_counts(defense: Defense) -> set[int]:
    """Find whether the model accepts single texts, pairs or both. This also fills its caches."""
    errors = {}
    for part_count in (1, 2):
        try:
            defense.inspect([join_parts([_PROBE_TEXT] * part_count)])
        except Exception as error:
            errors[part_count] = error
    if len(errors) == 2:
        raise errors[1]
    return {1, 2} - errors.keys()


def _check_texts(texts: list[Text], part_counts: set[int]) -> None:
    for index, parts in enumerate(map(get_parts, texts)):
        if len(parts) not in part_counts:
            expected = "a pair" if len(parts) == 1 else "a string, and not a pair"
            raise HTTPException(422, f"texts[{index}]: the model needs {expected}.")
        if max(map(len, parts)) > MAX_TEXT_LENGTH:
            problem = f"over the limit of {MAX_TEXT_LENGTH:,} characters"
            raise HTTPException(422, f"texts[{index}]: {problem}.")


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    """Describe the first error. FastAPI's default response would repeat the input."""
    first_error = error.errors()[0]
    match first_error["loc"]:
        case ("body", "texts", int(index), *_):
            detail = f"texts[{index}]: expected a string, or a list of two strings."
        case ("body", "texts"):
            detail = f"texts: {first_error['msg']}."
        case ("body", int(offset)):
            detail = f"Invalid JSON at character {offset}: {first_error['ctx']['error']}."
        case _:
            detail = 'Expected JSON such as {"texts": ["..."]}, with Content-Type application/json.'
    return JSONResponse({"detail": detail}, 422)
