"""Airflow connections, found without importing Airflow where the environment has them."""

import json
import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from rowgate.errors import RowgateError

_USUAL_PORTS = {3306: "mysql", 5432: "postgres"}


@dataclass(frozen=True)
class Connection:
    label: str  # names it in errors
    type: str
    host: str | None = None
    port: int | None = None
    login: str | None = None
    password: str | None = field(default=None, repr=False)
    schema: str | None = None
    extra: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def path(self) -> Path:
        """For SQLite, the file that SqliteHook would open: `host`, then `schema` as the rest of the path."""
        return Path(f"{self.host or ''}/{self.schema}" if self.schema else self.host or "").absolute()


def find_connection(connection_id: str) -> Connection:
    label, variable = f'connection "{connection_id}"', variable_of(connection_id)
    # Inside Airflow a secrets backend outranks the environment, and asking costs nothing.
    if variable in os.environ and "airflow.sdk" not in sys.modules:
        try:
            return _specific(_parse(label, os.environ[variable].strip()))
        except (ValueError, TypeError, AttributeError):
            raise RowgateError(
                f"{variable} is neither a connection URI nor JSON. In a URI, percent-encode the password."
            ) from None
    if (found := ask_airflow(connection_id)) is None:
        raise RowgateError(f"{label} is not defined. Add it in Airflow, or set {variable}.")
    kind = _type_name(found.conn_type or "")
    return _specific(
        Connection(label, kind, found.host, found.port, found.login, found.password, found.schema, found.extra_dejson)
    )


def variable_of(connection_id: str) -> str:
    return f"AIRFLOW_CONN_{connection_id.upper()}"


def sqlite_file(name: str, folder: Path) -> Connection:
    """What `database:` names. A relative path starts at the folder."""
    return Connection(name, "sqlite", host=str(folder / Path(name).expanduser()))


def _specific(connection: Connection) -> Connection:
    """A `generic` one names its database by the extra `dialect`, by a scheme before its host, or by its port."""
    if connection.type != "generic":
        return connection
    extra = dict(connection.extra)
    scheme, _, host = (connection.host or "").rpartition("://")
    if not (name := extra.pop("dialect", None) or scheme or _USUAL_PORTS.get(connection.port or 0)):
        raise RowgateError(
            f'{connection.label} is generic. Name its database in the extras, as in {{"dialect": "mysql"}}.'
        )
    return replace(connection, type=_type_name(str(name).lower()), host=host, extra=extra)


def _type_name(name: str) -> str:
    return {"postgresql": "postgres", "mariadb": "mysql"}.get(name, name)


def _parse(label: str, text: str) -> Connection:
    if text.startswith("{"):
        given = json.loads(text)
        extra = given.get("extra") or {}
        return Connection(
            label,
            _type_name(given.get("conn_type") or ""),
            port=int(given["port"]) if given.get("port") else None,
            extra=json.loads(extra) if isinstance(extra, str) else extra,
            **{name: given.get(name) for name in ("host", "login", "password", "schema")},
        )
    # Airflow writes the scheme of a host after the type, as in generic://mysql://host.
    inner = re.match(r"generic://(\w+://.*)", text)
    uri = urlsplit(inner[1] if inner else text)
    if not uri.scheme or "@" in uri.path + uri.fragment:  # the host would be a piece of the password
        raise ValueError
    query = dict(parse_qsl(uri.query, keep_blank_values=True))
    host = unquote(uri.hostname or "")
    if "/" in host:  # a path, whose letter case `hostname` has lost
        host = unquote(uri.netloc.rpartition("@")[2].partition(":")[0])
    return Connection(
        label,
        _type_name(uri.scheme),
        host=host,
        port=uri.port,
        login=uri.username and unquote(uri.username),
        password=uri.password and unquote(uri.password),
        schema=unquote(uri.path[1:]),
        extra=json.loads(query["__extra__"]) if "__extra__" in query else query,
    )


def ask_airflow(connection_id: str) -> Any:
    """Airflow's own connection object, or None."""
    from airflow.sdk import BaseHook

    try:
        return BaseHook.get_connection(connection_id)
    except Exception as error:
        if type(error).__name__ != "AirflowNotFoundException":  # its module differs between Airflow versions
            raise
    # Outside a task, the SDK does not see the connections that were saved in the UI.
    if "AIRFLOW_CTX_TASK_ID" not in os.environ and _has_metadata_database():
        from airflow.secrets.metastore import MetastoreBackend
        from sqlalchemy.exc import SQLAlchemyError

        with suppress(SQLAlchemyError):
            return MetastoreBackend().get_connection(connection_id)
    return None


def airflow_home() -> Path:
    return Path(os.environ.get("AIRFLOW_HOME") or "~/airflow").expanduser()


def _has_metadata_database() -> bool:
    """Asking where Airflow was never set up would create its files."""
    is_stated = any(name.startswith("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN") for name in os.environ)
    return is_stated or (airflow_home() / "airflow.cfg").exists()
