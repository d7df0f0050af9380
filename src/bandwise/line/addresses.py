"""Network addresses as users write them."""

from urllib.parse import urlsplit

from bandwise.data import InputError, option

LOOPBACK = "127.0.0.1"


def host_and_port(address: str, scheme: str, name: str) -> tuple[str, int]:
    """From `scheme://HOST:PORT`, `HOST:PORT`, or a port alone, which is on this computer."""
    text = f"{LOOPBACK}:{address}" if address.isdecimal() else address
    try:
        parts = urlsplit(text if "://" in text else f"{scheme}://{text}")
        if parts.scheme == scheme and parts.hostname and parts.port and not parts.path.strip("/"):
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(
        f"{option(name, address)}: write the address as {scheme}://HOST:PORT, with a port from 1 to 65535."
    )
