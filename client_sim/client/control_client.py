"""An HTTP client for the server's control plane."""

import contextlib
import json
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import aiohttp
from yarl import URL

from hordegrid.netcode.io.websocket import WEB_URL_HEADER

_TIMEOUT = aiohttp.ClientTimeout(total=None, connect=5, sock_read=15)
_MAX_SAMPLE_BYTES = 256 << 20
_FINAL_STATUSES = (400, 403)
"""These are not retried. 404 is, because a proxy may give it while its server restarts."""


class ClientError(ConnectionError):
    """The server could not be reached, refused the client, or was lost. The message says which."""


class RefusedError(ClientError):
    """The control plane will not grant this request, however often it is made."""


class ControlClient:
    def __init__(self, url: URL, session: aiohttp.ClientSession) -> None:
        self._url, self._session = url, session

    async def info(self) -> dict[str, Any]:
        info = await self.json("GET", "v1/info")
        if "grid_checksum" not in info:
            raise ClientError(f"{self._url} is not a hordegrid control plane")
        return info

    async def token(self, **claims: Any) -> bytes:
        return (await self._request("POST", "v1/token", _without_none(claims)))[0]

    async def web_token(self, **claims: Any) -> tuple[bytes, str]:
        """Return a token, and the URL of the WebSocket that it is for."""
        body = _without_none(claims) | {"websocket": True}
        token, headers = await self._request("POST", "v1/token", body)
        return token, headers[WEB_URL_HEADER]

    async def json(self, method: str, path: str) -> dict[str, Any]:
        try:
            return dict(json.loads((await self._request(method, path))[0]))
        except (ValueError, TypeError):
            raise ClientError(f"{self._url} is not a hordegrid control plane") from None

    async def audit(self) -> aiohttp.ClientWebSocketResponse:
        with self._as_client_errors():
            return await self._session.ws_connect(
                self._url / "v1/audit", max_msg_size=_MAX_SAMPLE_BYTES
            )

    async def _request(
        self, method: str, path: str, body: Any = None
    ) -> tuple[bytes, Mapping[str, str]]:
        with self._as_client_errors():
            async with self._session.request(method, self._url / path, json=body) as response:
                content = await response.read()
        if response.status == 401:
            raise RefusedError(
                f"{self._url} needs its admin token: set HORDEGRID_ADMIN_TOKEN,"
                " or in Python pass admin_token"
            )
        if not response.ok:
            cause = f"HTTP {response.status}; is it a hordegrid control plane?"
            with contextlib.suppress(ValueError, KeyError, TypeError):
                cause = json.loads(content)["error"]
            error_type = RefusedError if response.status in _FINAL_STATUSES else ClientError
            raise error_type(f"{self._url} refused {method} /{path}: {cause}")
        return content, response.headers

    @contextlib.contextmanager
    def _as_client_errors(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientConnectorError as error:
            is_refused = isinstance(error.os_error, ConnectionRefusedError)
            cause = "nothing is listening there" if is_refused else error.os_error
            raise ClientError(f"cannot reach the server at {self._url}: {cause}") from None
        except TimeoutError:
            raise ClientError(f"the server at {self._url} did not answer in time") from None
        except aiohttp.ClientError as error:
            raise ClientError(f"lost the server at {self._url}: {error}") from None


def _without_none(claims: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in claims.items() if value is not None}


def parse_url(text: str) -> URL:
    """Read a control plane's URL. `host:port` stands for `http://host:port`."""
    with contextlib.suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and url.port and not url.user:
            return url
    raise ValueError(f"{text!r} is not a control plane's URL, such as http://127.0.0.1:8080")


@contextlib.asynccontextmanager
async def control_client(url: str, admin_token: str | None) -> AsyncIterator[ControlClient]:
    headers = {"Authorization": f"Bearer {admin_token}"} if admin_token else {}
    async with aiohttp.ClientSession(headers=headers, timeout=_TIMEOUT) as session:
        yield ControlClient(parse_url(url), session)
