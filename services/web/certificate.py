"""The certificate for HTTPS: the site's own, or one that is made here."""

import os
import socket
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from shared.errors import InputError
from shared.settings import Settings

VALIDITY = timedelta(days=825)  # the longest that every browser accepts
RENEWAL = timedelta(days=30)  # before the end


def certificate_files(settings: Settings) -> tuple[Path, Path | None]:
    """Returns the paths of the certificate chain and its key, once they are checked to belong together."""
    chain = settings.https_cert_file
    key = settings.https_key_file
    if not chain:
        chain = settings.data_dir / "https-cert.pem"
        key = settings.data_dir / "https-key.pem"
        try:
            _keep_current(chain, key, _names(settings))
        except OSError as error:
            raise InputError(
                f"No certificate can be made in {settings.data_dir}: {error.strerror}. "
                "Set data_dir, https_cert_file or behind_proxy."
            ) from None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(chain, key, password="")
    except OSError:
        raise InputError(
            f"{chain} and {key or 'its key'} must be a readable PEM certificate and its key, without a password."
        ) from None
    return chain, key


def _names(settings: Settings) -> list[x509.GeneralName]:
    """Returns the names and addresses that the certificate must cover.

    With `https_names`, the machine's own name is left out: a container has a new one at every start.
    """
    names: list[x509.GeneralName] = []
    for name in dict.fromkeys([*(settings.https_names or [socket.gethostname()]), settings.host, "localhost"]):
        try:
            if not ip_address(name).is_unspecified:
                names.append(x509.IPAddress(ip_address(name)))
        except ValueError:  # a host's name, not an address
            names.append(x509.DNSName(name.encode("idna").decode()))
    return [*names, x509.IPAddress(ip_address("127.0.0.1"))]


def _keep_current(chain: Path, key: Path, names: list[x509.GeneralName]) -> None:
    """Writes a new self-signed certificate, unless the existing one covers the names and has time left."""
    now = datetime.now(UTC)
    if chain.exists() and key.exists():
        existing = x509.load_pem_x509_certificate(chain.read_bytes())
        covered = existing.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if existing.not_valid_after_utc > now + RENEWAL and set(names) <= set(covered):
            return
    private_key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Readroom")])
    certificate = (
        x509.CertificateBuilder(subject, subject, private_key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + VALIDITY - timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(private_key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    chain.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    chain.unlink(missing_ok=True)  # it comes last and whole, so that a crash never leaves it beside another's key
    with open(key, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(private_key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    chain.with_suffix(".new").write_bytes(certificate.public_bytes(pem))
    chain.with_suffix(".new").replace(chain)
