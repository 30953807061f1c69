"""Who may call the listener, and TLS in both roles."""

import socket
import ssl
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from shared.errors import InputError
from shared.settings import Caller, Settings


def is_allowed(callers: list[Caller], ae_title: str, host: str) -> bool:
    """Returns whether a caller with this AE title and address is in the list. An empty list allows anyone."""
    return not callers or any(caller.ae_title in ("*", ae_title) and _is_at(caller.host, host) for caller in callers)


def _is_at(allowed: str, host: str) -> bool:
    if allowed == "*":
        return True
    try:
        return _address(host) in ip_network(allowed, strict=False)
    except ValueError:  # a name, looked up each time, since its address may change
        try:
            return _address(host) in {_address(str(entry[4][0])) for entry in socket.getaddrinfo(allowed, None)}
        except (OSError, UnicodeError):
            return False


def _address(host: str) -> IPv4Address | IPv6Address:
    """Returns the host's address. A listener on `::` sees IPv4 callers under IPv6 addresses, which are mapped back."""
    address = ip_address(host)
    return getattr(address, "ipv4_mapped", None) or address


def listener_tls(settings: Settings) -> ssl.SSLContext | None:
    """Returns the listener's TLS context, or None without a certificate. With a CA file, callers need one too."""
    if not settings.dicom_tls_cert_file:
        return None
    context = _context(settings, ssl.Purpose.CLIENT_AUTH)
    context.verify_mode = ssl.CERT_REQUIRED if settings.dicom_tls_ca_file else ssl.CERT_NONE
    return context


def fetch_tls(settings: Settings) -> ssl.SSLContext | None:
    """Returns the TLS context for calling the PACS, or None if `fetch_tls` is off."""
    return _context(settings, ssl.Purpose.SERVER_AUTH) if settings.fetch_tls else None


def _context(settings: Settings, purpose: ssl.Purpose) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(purpose, cafile=settings.dicom_tls_ca_file)
    except OSError:
        raise InputError("dicom_tls_ca_file cannot be read, or holds no PEM certificate.") from None
    if settings.dicom_tls_cert_file:
        try:
            context.load_cert_chain(settings.dicom_tls_cert_file, settings.dicom_tls_key_file, password="")
        except OSError:
            raise InputError(
                "dicom_tls_cert_file and dicom_tls_key_file must be a readable PEM certificate and its key, "
                "without a password."
            ) from None
    return context
