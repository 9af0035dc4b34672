"""Serve the explorer on the loopback interface."""

import logging
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import closing

from waitress.server import create_server

from paras_db.errors import ParasError
from paras_db.explorer.app import create_app
from paras_db.explorer.chart_endpoints import fetch_links
from paras_db.explorer.index_loader import IndexLoader
from paras_db.output.charts.picture import load_chart_library
from paras_db.query.builder import QueryBuilder
from paras_db.query.options import BasketSelection

_LOOPBACK_ADDRESS = "127.0.0.1"
_THREAD_COUNT = 8
_TOKEN_BYTES = 16


def serve_explorer(builder: QueryBuilder, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. Port 0 selects a free port. `on_ready` receives the page's URL."""
    with _open_listener(port) as listener, closing(IndexLoader(builder)) as loader:
        # Mine the initial slice now, so that an invalid `where` fails before the URL is printed.
        session = loader.get_current_version().session
        initial_builder = loader.resolve_slice(session, BasketSelection())
        # Fill the caches of the first view. The library takes about a second.
        load_chart_library()
        fetch_links(initial_builder)
        # Waitress logs a warning whenever a request is queued.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        token = secrets.token_hex(_TOKEN_BYTES)
        server = create_server(create_app(loader, token), sockets=[listener], threads=_THREAD_COUNT)
        on_ready(f"http://{_LOOPBACK_ADDRESS}:{listener.getsockname()[1]}/{token}/")
        server.run()


def _open_listener(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK_ADDRESS, port))
    except OSError as error:
        raise ParasError(
            "Cannot listen on port {port}: {reason}.",
            hint="Choose another with {option.port}, or use {option.port:0} for any free one.",
            code="port_unavailable",
            port=port,
            reason=os.strerror(error.errno) if error.errno else str(error),
        ) from None
