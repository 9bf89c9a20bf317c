"""The listening socket, and the uvicorn server that runs the application on it."""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from textattack_defenses.errors import InputError, check_range, wrap_exceptions
from textattack_defenses.serving.config import ServerLimits
from textattack_defenses.victims.backends.http_client import is_loopback

_SHUTDOWN_TIMEOUT_SECONDS = 30
# Connections beyond one per queued text, for idle clients and health checks.
_SPARE_CONNECTION_COUNT = 256


@contextmanager
def bind_socket(host: str, port: int, has_token: bool, token_name: str) -> Iterator[socket.socket]:
    """Reserve an address. Connections are refused until a server listens on the socket.

    Args:
        host: A name or an IP address.
        port: The port, or 0 for any free one.
        has_token: Whether the server requires a token.
        token_name: The token's environment variable, for the error message.

    Yields:
        The socket.

    Raises:
        InputError: If the address is unavailable, or is not loopback and there is no token.
    """
    check_range("`port`", port, 0, 65535)
    problem = f"Cannot listen on {host} port {port}"
    with wrap_exceptions(problem, catch=(OSError, UnicodeError)):
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    # "localhost" has an address in both families, and more clients use IPv4.
    family, kind, protocol, _, address = min(addresses, key=lambda item: item[0] != socket.AF_INET)
    if not (has_token or is_loopback(str(address[0]))):
        raise InputError(
            f"{host} is reachable from other machines, so it needs a token. Set {token_name} to a "
            "long random secret, which clients send as `Authorization: Bearer SECRET`."
        )
    # asyncio disables Nagle's algorithm only if the socket has an explicit protocol.
    with socket.socket(family, kind, protocol) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with wrap_exceptions(problem, catch=(OSError,)):
            listener.bind(address)
        yield listener


def create_server(
    app: ASGIApp,
    limits: ServerLimits,
    certificate: Path | None = None,
    private_key: Path | None = None,
) -> uvicorn.Server:
    """Configure a server.

    Args:
        app: The result of `create_app`.
        limits: The application's limits, which also bound the number of connections.
        certificate: The PEM certificate chain for HTTPS, or `None` for HTTP.
        private_key: Its key, if that is a separate file.

    Returns:
        The server, which is not running yet.

    Raises:
        InputError: If the certificate or the key cannot be loaded.
    """
    config = uvicorn.Config(
        app,
        # A request line can hold a text in its query.
        access_log=False,
        log_config=None,
        server_header=False,
        proxy_headers=False,
        ws="none",
        limit_concurrency=limits.max_queue_length + _SPARE_CONNECTION_COUNT,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        ssl_certfile=certificate,
        ssl_keyfile=private_key,
    )
    with wrap_exceptions(f"Cannot load {certificate} or its key", catch=(OSError,)):
        config.load()
    return uvicorn.Server(config)


def run_server(server: uvicorn.Server, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM, and then answer the accepted requests before returning.

    Args:
        server: The result of `create_server`.
        listener: The result of `bind_socket`.
    """

    def request_exit(*_: object) -> None:
        server.should_exit = True

    # After its shutdown, uvicorn raises the signal again, which would otherwise kill the process.
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    previous_handlers = {number: signal.signal(number, request_exit) for number in numbers}
    try:
        server.run([listener])
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
