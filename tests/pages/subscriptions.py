import secrets
from base64 import urlsafe_b64encode

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.processes import free_port


def new_subscription():
    """As a browser gives it, for a push service on this machine."""
    key = ec.generate_private_key(ec.SECP256R1()).public_key()
    keys = {
        "p256dh": key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint),
        "auth": secrets.token_bytes(16),
    }
    return {
        "endpoint": f"https://127.0.0.1:{free_port()}/{secrets.token_hex(8)}",
        "keys": {name: urlsafe_b64encode(value).decode().rstrip("=") for name, value in keys.items()},
    }
