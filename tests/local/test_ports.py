import socket

import pytest

from ntl_tasks.errors import NtlError
from ntl_tasks.local.ports import reserve_port


def test_concurrent_reservations_get_different_ports():
    with reserve_port(None, for_ui=False) as first, reserve_port(None, for_ui=False) as second:
        assert first != second
        socket.create_server(("127.0.0.1", first)).close()


def test_requested_port_in_use_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(NtlError, match=f"Port {port} is in use"), reserve_port(port, for_ui=True):
            pass
