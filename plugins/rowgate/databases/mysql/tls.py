"""A `mysql` connection's TLS settings."""

import json
import ssl
from typing import NamedTuple

from rowgate.connections import Connection
from rowgate.errors import RowgateError

_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_TLS_FILES = ("ca", "capath", "cert", "key", "cipher")


class Tls(NamedTuple):
    label: str
    mode: str
    files: dict[str, str]

    @property
    def is_required(self) -> bool:
        return self.mode not in ("DISABLED", "PREFERRED")

    def context(self) -> ssl.SSLContext | None:
        mode, files = self.mode, self.files
        if mode == "DISABLED":
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = mode == "VERIFY_IDENTITY"
        try:
            if not mode.startswith("VERIFY"):
                context.verify_mode = ssl.CERT_NONE
            elif "ca" in files or "capath" in files:
                context.load_verify_locations(files.get("ca"), files.get("capath"))
            else:
                context.load_default_certs()
            if "cert" in files:
                context.load_cert_chain(files["cert"], files.get("key"))
            if "cipher" in files:
                context.set_ciphers(files["cipher"])
        except OSError as error:
            raise RowgateError(
                f"{self.label}: cannot use its TLS files: {error.strerror}. Check their paths."
            ) from None
        return context


def tls_of(connection: Connection) -> Tls:
    """Reads both spellings: mysqlclient's `ssl` and `ssl_mode`, and Connector/Python's `ssl_*`."""
    extra = connection.extra
    try:
        stated = extra.get("ssl") or {}
        settings = dict(json.loads(stated) if isinstance(stated, str) else stated)
    except (TypeError, ValueError):
        raise RowgateError(f'{connection.label}: `ssl` takes an object, such as {{"ca": "/path/ca.pem"}}.') from None
    settings |= {name.removeprefix("ssl_"): value for name, value in extra.items() if name.startswith("ssl_")}
    files = {name: str(value) for name in _TLS_FILES if (value := settings.pop(name, None))}
    switches = {"verify_identity": "VERIFY_IDENTITY", "verify_cert": "VERIFY_CA", "disabled": "DISABLED"}
    chosen = [mode for name, mode in switches.items() if str(settings.pop(name, "")).lower() in ("true", "1")]
    implied = "VERIFY_CA" if files.keys() & {"ca", "capath"} else "REQUIRED" if files else "PREFERRED"
    mode = str(settings.pop("mode", None) or next(iter(chosen), implied)).upper()
    if settings or mode not in _MODES:
        problem = f'the TLS setting "{next(iter(settings))}"' if settings else f'the ssl_mode "{mode}"'
        raise RowgateError(f"{connection.label}: rowgate cannot honour {problem}. See its page on databases.")
    return Tls(connection.label, mode, files)
