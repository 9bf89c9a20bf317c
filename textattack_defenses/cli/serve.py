"""The `serve` command."""

import argparse
import logging
import os
import warnings
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

from textattack_defenses.cli import detect
from textattack_defenses.errors import InputError, MissingResourceError, ResultWarning
from textattack_defenses.serving.config import ServerLimits

SUMMARY = "serve a saved defense over HTTP"
DESCRIPTION = (
    'Answer POST /predict, with a body such as {"texts": ["..."]}, and GET /health, until SIGINT '
    "or SIGTERM. It needs the `serve` extra."
)

_LIMIT_HELP = {
    "max_body_size": "bytes in a request; more gets status 413",
    "max_texts": "texts in a request; more gets status 422",
    "max_queue_length": "texts that may wait; more gets status 503",
    "batch_size": "texts up to which waiting requests are combined",
}
_logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `serve`.

    Args:
        parser: The command's parser.
    """
    detect.add_defense_arguments(parser)
    parser.add_argument(
        "--details",
        action="store_true",
        help="return all fields that `detect` prints, which helps an attacker",
    )
    group = parser.add_argument_group("network")
    group.add_argument(
        "--host",
        default="127.0.0.1",
        help="default: %(default)s; any address but loopback needs a token",
    )
    group.add_argument(
        "--port", type=int, default=8000, help="default: %(default)s; 0 selects a free port"
    )
    group.add_argument(
        "--token-variable",
        default="TD_API_TOKEN",
        metavar="NAME",
        help="the environment variable of the token that clients must send (default: %(default)s)",
    )
    group.add_argument(
        "--allowed-host",
        action="append",
        default=[],
        metavar="NAME",
        help="another name to accept in the Host header, such as a reverse proxy's",
    )
    group.add_argument("--certificate", type=Path, metavar="PEM", help="serve HTTPS")
    group.add_argument("--private-key", type=Path, metavar="PEM", help="the certificate's key")
    group = parser.add_argument_group("limits")
    for name, default in asdict(ServerLimits()).items():
        group.add_argument(
            f"--{name.replace('_', '-')}",
            type=int,
            default=default,
            metavar="N",
            help=f"{_LIMIT_HELP[name]} (default: %(default)s)",
        )


def run_command(arguments: argparse.Namespace) -> None:
    """Serve a defense until a signal arrives.

    Args:
        arguments: The parsed command line.

    Raises:
        InputError: If the extra is not installed, or the address is unavailable or needs a token.
    """
    limits = ServerLimits(**{name: getattr(arguments, name) for name in _LIMIT_HELP})
    if arguments.private_key and not arguments.certificate:
        raise InputError("--private-key needs --certificate.")
    if any("*" in name for name in arguments.allowed_host):
        raise InputError("--allowed-host takes a complete name, without a wildcard.")
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise MissingResourceError("serve needs FastAPI. Install this package's `serve` extra.")

    from textattack_defenses.serving import server
    from textattack_defenses.victims.backends.http_client import is_loopback

    variable = arguments.token_variable
    token = os.environ.get(variable, "").strip() or None
    # An unusable address fails before the model loads.
    with server.bind_socket(arguments.host, arguments.port, bool(token), variable) as listener:
        from textattack_defenses.serving.app import LOOPBACK_HOSTS, create_app

        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        allowed_hosts = [*LOOPBACK_HOSTS, host, arguments.host, *arguments.allowed_host]
        app = create_app(
            detect.load_saved_defense(arguments),
            limits=limits,
            token=token,
            allowed_hosts=allowed_hosts if is_loopback(host) or arguments.allowed_host else None,
            details=arguments.details,
        )
        http_server = server.create_server(
            app, limits, arguments.certificate, arguments.private_key
        )
        if not (is_loopback(host) or arguments.certificate):
            message = "Texts and the token are not encrypted. Pass --certificate, or use a proxy."
            warnings.warn(message, ResultWarning, stacklevel=1)
        # Clients may connect as soon as they have read the message.
        listener.listen()
        url = f"{'https' if arguments.certificate else 'http'}://{host}:{port}/predict"
        _logger.info("Serving %s%s", url, f" with the token in {variable}" if token else "")
        server.run_server(http_server, listener)
    _logger.info("Stopped.")
