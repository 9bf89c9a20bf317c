"""JSON requests to one endpoint, with a token, a timeout, retries and a request cap."""

import json
import logging
import os
import re
import threading
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import NoReturn
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import HTTPError, LocationParseError

from textattack_defenses.errors import InputError, VictimError, check_count, check_range
from textattack_defenses.storage import JsonValue

TOKEN_VARIABLE = "TD_API_TOKEN"

_RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
_MAX_RETRY_AFTER_SECONDS = 300
_MAX_RESPONSE_BYTES = 64 * 2**20
_EXCERPT_LENGTH = 200
_QUERY_PATTERN = re.compile(r"\?[^\s'\"]+")


def _redact_query(record: logging.LogRecord) -> bool:
    """Remove the query from a URL that urllib3 logs for a request or a retry."""
    record.msg, record.args = _QUERY_PATTERN.sub("?***", record.getMessage()), ()
    return True


class RequestCap:
    """Counts requests, including retries, for a victim and all its copies.

    Args:
        max_requests: The limit.
    """

    def __init__(self, max_requests: int) -> None:
        check_count("max_requests", max_requests)
        self.max_requests = max_requests
        self._remaining = max_requests
        self._lock = threading.Lock()

    def reserve_requests(self, count: int) -> int:
        """Take up to `count` requests, and return how many. A negative `count` returns some.

        Raises:
            VictimError: None remain.
        """
        with self._lock:
            if count > 0 and not self._remaining:
                raise VictimError(f"The limit of `max_requests={self.max_requests}` is reached.")
            count = min(count, self._remaining)
            self._remaining -= count
            return count

    def __reduce__(self) -> NoReturn:
        raise InputError("Workers cannot share `max_requests`. Use one process, or no limit.")


@dataclass(frozen=True)
class HttpClient:
    """Posts JSON. The arguments are those of `RemoteClassifier`."""

    url: str = field(repr=False)
    token_variable: str
    token_header: str
    timeout: float
    max_retries: int
    cap: RequestCap | None

    def __post_init__(self) -> None:
        check_range("timeout", self.timeout, 1e-3, 3600)
        check_count("max_retries", self.max_retries, minimum=0)
        try:
            url = urllib3.util.parse_url(self.url)
        except LocationParseError:
            url = None
        # No message repeats the URL, which may hold a secret.
        if not (url and url.scheme in ("http", "https") and url.host):
            raise InputError("`url` must be a valid http:// or https:// URL.")
        if url.auth:
            raise InputError(f"`url` holds credentials. Set {self.token_variable} instead.")

    @property
    def public_url(self) -> str:
        """The URL without its query, which may hold a key."""
        return urllib3.util.parse_url(self.url)._replace(query=None, fragment=None).url

    def post_json(self, body: JsonValue) -> JsonValue:
        """Send a request. Redirects are not followed, so the token reaches this host only.

        Args:
            body: The request's content.

        Returns:
            The response's content.

        Raises:
            VictimError: The last attempt failed, or the response is not JSON.
        """
        if "?" in self.url:
            for name in ("urllib3.connectionpool", "urllib3.util.retry", "urllib3.connection"):
                logging.getLogger(name).addFilter(_redact_query)
        headers = self._build_headers()
        attempt_count = self.max_retries + 1
        if self.cap:
            attempt_count = self.cap.reserve_requests(attempt_count)
        retries = urllib3.Retry(
            attempt_count - 1,
            allowed_methods=None,
            status_forcelist=_RETRIED_STATUSES,
            backoff_factor=0.5,
            raise_on_status=False,
            retry_after_max=_MAX_RETRY_AFTER_SECONDS,
        )
        try:
            response = urllib3.request(
                "POST",
                self.url,
                body=json.dumps(body),
                headers=headers,
                retries=retries,
                redirect=False,
                timeout=self.timeout,
                preload_content=False,
            )
            with response:
                content = response.read(_MAX_RESPONSE_BYTES + 1)
        except HTTPError as error:
            cause = type(getattr(error, "reason", error)).__name__
            raise self._build_error(f"failed with {cause}") from None
        if self.cap and response.retries:
            self.cap.reserve_requests(len(response.retries.history) + 1 - attempt_count)
        if len(content) > _MAX_RESPONSE_BYTES:
            raise self._build_error(f"returned more than {_MAX_RESPONSE_BYTES} bytes")
        if response.status >= 300:
            hint = f" Check {self.token_variable}." * (response.status in (401, 403))
            problem = f"returned status {response.status}"
            raise self._build_error(f"{problem}: {self.format_excerpt(content)}", hint)
        try:
            return json.loads(content)
        except ValueError:
            raise self._build_error(f"returned no JSON: {self.format_excerpt(content)}") from None

    def format_excerpt(self, content: bytes | JsonValue) -> str:
        """Quote the start of a response, without any secret that the server echoed.

        Args:
            content: The response's bytes or JSON.

        Returns:
            The excerpt.
        """
        text = content.decode(errors="replace") if isinstance(content, bytes) else str(content)
        query = urllib3.util.parse_url(self.url).query or ""
        secrets = [
            self._get_token(),
            *(item.partition("=")[2] or item for item in query.split("&")),
        ]
        secrets += [unquote(secret) for secret in secrets]
        for secret in filter(None, secrets):
            text = text.replace(secret, "***")
        return repr(text[:_EXCERPT_LENGTH])

    def _get_token(self) -> str:
        return os.environ.get(self.token_variable, "").strip()

    def _build_headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json"}
        if not (token := self._get_token()):
            return headers
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"{self.token_variable} must be one line of ASCII characters.")
        url = urllib3.util.parse_url(self.url)
        if url.scheme == "http" and not is_loopback(url.host or ""):
            raise InputError(
                f"{self.public_url} is not encrypted, and would expose the token. Use https, or "
                f"unset {self.token_variable}."
            )
        scheme = "Bearer " * (self.token_header.lower() == "authorization")
        return headers | {self.token_header: scheme + token}

    def _build_error(self, problem: str, hint: str = "") -> VictimError:
        return VictimError(f"The victim {self.public_url} {problem}.{hint}")


def is_loopback(host: str) -> bool:
    """Check whether a host is "localhost" or a loopback address, with or without brackets."""
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
