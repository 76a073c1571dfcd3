"""A host's certificate and its sites' keys. They are made once, so that invites outlast a crash."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from flwr_gossip.atomic import atomic_file

# Sites pin the certificate, so its dates protect nothing. A wrong clock is told as such instead.
_VALID = datetime(1990, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)


class Credentials:
    """Those in ``folder``, with new ones for whatever it lacks."""

    def __init__(self, folder: Path, sites: Iterable[str]) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.certificate_file, keys_file = folder / "host.pem", folder / "sites.json"
        if not self.certificate_file.exists():
            key = _new_key()
            _write_secret(self.certificate_file, _self_signed(key) + _to_pem(key))
        certificate = x509.load_pem_x509_certificate(self.certificate_file.read_bytes())
        self.certificate = certificate.public_bytes(serialization.Encoding.PEM).decode()
        known = json.loads(keys_file.read_bytes()) if keys_file.exists() else {}
        self.private_keys: dict[str, str] = {s: known.get(s) or _to_pem(_new_key()) for s in sites}
        _write_secret(keys_file, json.dumps(known | self.private_keys))


def load_key(pem: str) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem.encode(), password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("Flower's nodes sign with elliptic curves.")
    return key


def check_keys(certificate: str, private_key: str) -> None:
    """Raise ValueError unless both can be read."""
    x509.load_pem_x509_certificate(certificate.encode())
    load_key(private_key)


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _to_pem(key: ec.EllipticCurvePrivateKey) -> str:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


def _self_signed(key: ec.EllipticCurvePrivateKey) -> str:
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "flwr_gossip host")])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *_VALID
    )
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _write_secret(path: Path, text: str) -> None:
    with atomic_file(path, is_secret=True) as file:
        file.write(text.encode())
