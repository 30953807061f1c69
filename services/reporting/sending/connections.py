"""Reaching a destination, and the ways in which that ends badly. Messages hold no patient data."""

import socket
import ssl

import urllib3

from shared.destinations import HttpPeer, Peer

CONNECT_TIMEOUT_S = 5
LONGEST_ANSWER_BYTES = 1024**2


class NotTakenError(Exception):
    """The destination did not take this one, and may later."""


class UnreachableError(NotTakenError):
    """The destination takes nothing at present."""

    def __init__(self, message: str, remedy: str, *, may_have_arrived: bool = False) -> None:
        super().__init__(message)
        self.remedy, self.may_have_arrived = remedy, may_have_arrived


class RefusedError(NotTakenError):
    """The destination does not take this kind of object, so trying again is no use."""


def unreachable(error: BaseException) -> UnreachableError:
    """Returns the cause and the remedy of a network error, which a library may have wrapped."""
    causes: list[BaseException] = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    match next((cause for cause in causes if isinstance(cause, OSError)), error):
        case socket.gaierror():
            return UnreachableError("the host name is unknown", "Check its spelling, or give the IP address.")
        case ConnectionRefusedError():
            return UnreachableError("nothing listens on that port", "Check the port, and that the receiver runs.")
        case TimeoutError():
            remedy = "Check the address, and the firewall's rules for its port."
            return UnreachableError("no answer in time", remedy, may_have_arrived=True)
        case ssl.SSLCertVerificationError(verify_message=why):
            remedy = "Set `ca_file` to its issuer's certificate, and use the host name that the certificate has."
            return UnreachableError(f"its TLS certificate is not trusted: {why}", remedy)
        case ssl.SSLError():
            remedy = "Check that this port uses TLS, and whether it wants a client certificate (`cert_file`)."
            return UnreachableError("the TLS handshake failed", remedy)
    remedy = "Check the address, and whether this port expects TLS."
    return UnreachableError("the connection failed", remedy, may_have_arrived=True)


def connect(peer: Peer, host: str, port: int) -> socket.socket:
    """Returns an open socket, with TLS if the peer uses it. Raises UnreachableError."""
    try:
        connection = socket.create_connection((host, port), min(CONNECT_TIMEOUT_S, peer.timeout_s))
        if context := peer.tls_context():
            connection = context.wrap_socket(connection, server_hostname=host)
    except (OSError, UnicodeError) as error:
        raise unreachable(error) from error
    connection.settimeout(peer.timeout_s)
    return connection


def post(peer: HttpPeer, url: str, body: bytes, headers: dict[str, str]) -> tuple[int, bytes]:
    """Posts `body` and returns the HTTP status and the answer.

    No redirect is followed and no proxy used: results go where the settings say.
    """
    timeout = urllib3.Timeout(connect=min(CONNECT_TIMEOUT_S, peer.timeout_s), read=peer.timeout_s)
    try:
        with (
            urllib3.PoolManager(ssl_context=peer.tls_context(), timeout=timeout, retries=False) as pool,
            pool.request("POST", url, body, headers=headers, redirect=False, preload_content=False) as response,
        ):
            return response.status, response.read(LONGEST_ANSWER_BYTES)
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise unreachable(error) from error


def check_status(status: int) -> None:
    """Raises for the HTTP statuses that speak of the destination, not of what was sent."""
    if status in (401, 403):
        raise UnreachableError(
            f"the credentials were refused (HTTP {status})", "Check `token`, or `username` and `password`."
        )
    if status in (404, 405) or 300 <= status < 400:
        raise UnreachableError(f"the URL is wrong or has moved (HTTP {status})", "Set `url` to the final address.")
    if status in (429, 502, 503, 504):
        message = f"the server is down or busy (HTTP {status})"
        raise UnreachableError(message, "Look at that server's log.", may_have_arrived=status in (502, 504))
