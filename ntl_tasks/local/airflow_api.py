"""A client of Airflow's REST API, which is stable between versions, unlike Airflow's tables."""

import time
from collections.abc import Callable
from typing import Any

import httpx

from ntl_tasks.errors import NtlError

RETRY_DELAYS_SECONDS = (0.5, 2, 5)


class ConflictError(NtlError):
    """HTTP 409: the request conflicts with Airflow's current state."""


class AirflowClient:
    def __init__(self, url: str, username: str, password: str, require_alive: Callable[[], None] = lambda: None):
        self.url, self.username, self.password = url, username, password
        self.require_alive = require_alive  # raises if an Airflow service has exited
        # No proxy from the environment, and no connection left open between calls.
        self._client = httpx.Client(timeout=120, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))

    def is_responding(self) -> bool:
        self.require_alive()
        try:
            return self._client.get(f"{self.url}/api/v2/version").is_success
        except httpx.TransportError:
            return False

    def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        """Send a request to /api/v2/`path`, and return the decoded JSON response."""
        self.require_alive()
        try:
            response = self._send_request(method, f"api/v2/{path}", body, query)
            if response.status_code in (401, 403):  # the first call, or the token has expired
                self._log_in()
                response = self._send_request(method, f"api/v2/{path}", body, query)
        except httpx.TransportError:
            raise NtlError(f"Airflow at {self.url} has stopped responding. Run the command again.") from None
        if not response.is_success:
            error_class = ConflictError if response.status_code == 409 else NtlError
            raise error_class(f"Airflow rejected {method} {path}: {response.text}")
        return response.json() if response.content else None

    def list_all(self, path: str, key: str, **query: Any) -> list[Any]:
        """Return the items under `key` of every page of a collection."""
        items: list[Any] = []
        while True:
            page = self.call("GET", path, offset=len(items), limit=100, **query)
            items += page[key]
            if not page[key] or len(items) >= page["total_entries"]:
                return items

    def _send_request(self, method: str, path: str, body: object, query: dict[str, Any]) -> httpx.Response:
        """Retry after a 503, which had no effect, and a GET after any server error."""
        delays = iter(RETRY_DELAYS_SECONDS)
        while True:
            response = self._client.request(method, f"{self.url}/{path}", json=body, params=query)
            is_transient = response.status_code == 503 or (method == "GET" and response.is_server_error)
            if not is_transient or (delay := next(delays, None)) is None:
                return response
            time.sleep(delay)

    def _log_in(self) -> None:
        response = self._send_request("POST", "auth/token", {"username": self.username, "password": self.password}, {})
        if not response.is_success:
            raise NtlError(f"Airflow at {self.url} rejected the login. Is it another project's?")
        self._client.headers["Authorization"] = f"Bearer {response.json()['access_token']}"
