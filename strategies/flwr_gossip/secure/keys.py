"""A site's key pair, and the secret that it shares with each other site (X25519 and HKDF)."""

from cryptography.hazmat.primitives import hashes, hmac
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF


class Keys:
    """Keys are written in hexadecimal. Without ``private``, a new pair is made."""

    def __init__(self, private: str = "") -> None:
        self._private = (
            X25519PrivateKey.from_private_bytes(bytes.fromhex(private))
            if private
            else X25519PrivateKey.generate()
        )
        self.public = self._private.public_key().public_bytes_raw().hex()
        self._shared: dict[str, hmac.HMAC] = {}

    @property
    def private(self) -> str:
        return self._private.private_bytes_raw().hex()

    def seed(self, partner: str, purpose: bytes) -> bytes:
        """Return 32 bytes that only this site and the owner of the key ``partner`` can derive."""
        if partner not in self._shared:
            public = X25519PublicKey.from_public_bytes(bytes.fromhex(partner))
            derivation = HKDF(hashes.SHA256(), 32, salt=None, info=b"flwr_gossip masked sums")
            secret = derivation.derive(self._private.exchange(public))
            self._shared[partner] = hmac.HMAC(secret, hashes.SHA256())
        code = self._shared[partner].copy()
        code.update(purpose)
        return code.finalize()
