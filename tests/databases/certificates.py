"""Throwaway certificates for servers and clients."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_certificates(folder: Path) -> None:
    """`ca` signs `server`, for 127.0.0.1, and `client`. `other` is an authority that signed neither."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "other", "server", "client")}
    now = datetime.now(UTC)
    for name, issuer in {"ca": "ca", "other": "other", "server": "ca", "client": "ca"}.items():
        subject, signer = (x509.Name.from_rfc4514_string(f"CN={one}") for one in (name, issuer))
        period = (now - timedelta(days=1), now + timedelta(days=1))
        certificate = (
            x509.CertificateBuilder(signer, subject, keys[name].public_key(), x509.random_serial_number(), *period)
            .add_extension(x509.BasicConstraints(ca=name == issuer, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
            .sign(keys[issuer], hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
        key = folder / f"{name}.key"
        key.touch(0o600)
        key.write_bytes(keys[name].private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
