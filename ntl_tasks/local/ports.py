"""Reserving a free loopback port, also against other projects that start concurrently."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from ntl_tasks.errors import NtlError

UI_PORTS = range(8080, 8180)
BACKGROUND_PORTS = range(18080, 18180)


@contextmanager
def reserve_port(requested_port: int | None, *, for_ui: bool) -> Iterator[int]:
    """Reserve `requested_port`, or else the first free one of UI_PORTS if `for_ui`, or of BACKGROUND_PORTS."""
    for port in [requested_port] if requested_port else UI_PORTS if for_ui else BACKGROUND_PORTS:
        # Airflow takes seconds to open its port. Binding the same UDP port reserves it against other projects.
        with socket.socket(type=socket.SOCK_DGRAM) as reservation:
            try:
                reservation.bind(("127.0.0.1", port))
                socket.create_server(("127.0.0.1", port)).close()
            except OSError:
                continue
            yield port
            return
    raise NtlError(f"Port {port} is in use. Choose another with --port.")
