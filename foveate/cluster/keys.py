"""The key that a cluster's members prove themselves with. Whoever has it can run code on the cluster."""

import os
import stat
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dask
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Security
from platformdirs import user_config_path

from foveate.errors import FoveateError

_VALID = timedelta(days=3650)


def users_key() -> Path:
    return Path(os.environ.get("FOVEATE_KEY") or user_config_path("foveate") / "cluster.pem")


def create_key(path: Path) -> None:
    """Write a private key and its self-signed certificate to one new file, which only its owner can read."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "foveate")])
    # It starts a day early, since the machines' clocks may differ.
    unsigned = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - timedelta(days=1), now + _VALID
    )
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(private + unsigned.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))


def security_from(path: Path) -> Security:
    """Mutual TLS: every member presents this certificate, and trusts no other."""
    if not path.is_file():
        raise FoveateError(
            f"{path}: no cluster key; copy it from the scheduler's machine, or set FOVEATE_KEY"
        )
    if os.name == "posix" and path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise FoveateError(f"{path}: other users have access to this key; run chmod 600 on it")
    try:
        x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        raise FoveateError(f"{path}: not a cluster key") from None
    files = {
        f"tls_{role}_{part}": str(path.absolute())
        for role in ("client", "scheduler", "worker")
        for part in ("cert", "key")
    }
    return Security(require_encryption=True, tls_ca_file=str(path.absolute()), **files)


def security_for(address: str) -> Security:
    """What to join a scheduler with: Dask's own TLS settings if there are any, or else the user's key."""
    if address.startswith("tls://") and not dask.config.get("distributed.comm.tls.ca-file"):
        return security_from(users_key())
    return Security()
