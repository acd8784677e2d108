"""Certificates from the user's files, and why a TLS connection failed."""

import ssl
from pathlib import Path

from tracegrade.common.errors import UserError


def read_key_and_certificate(certificate: Path | None, key: Path | None) -> tuple[bytes, bytes] | None:
    """Checks that a server can use them. None where neither is given."""
    if not certificate and not key:
        return None
    if not certificate or not key:
        raise UserError("TLS needs both --tls-cert and --tls-key")
    try:
        pair = key.read_bytes(), certificate.read_bytes()
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise UserError(f"{certificate} and {key} are not a PEM certificate and its unencrypted key") from None
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None
    return pair


def trusting(authority: Path | None) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cafile=authority) if authority else True
    except OSError as error:
        raise UserError(f"cannot read a PEM certificate from {authority}: {error.strerror}") from None


def is_certificate_untrusted(error: BaseException | None) -> bool:
    """An HTTP client wraps the cause in errors of its own, several deep."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
