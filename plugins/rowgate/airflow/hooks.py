"""Types for Airflow's connection form, where their providers are not installed. Airflow wants a hook for each."""

from typing import Any

from airflow.sdk import BaseHook

from rowgate.airflow import CONNECTION_TYPES
from rowgate.connections import find_connection
from rowgate.errors import RowgateError


class _ConnectionType(BaseHook):
    conn_name_attr = "connection_id"
    conn_type: str

    def __init__(self, connection_id: str) -> None:
        super().__init__()
        self.connection_id = connection_id

    def __init_subclass__(cls, *, kind: str) -> None:
        name, fields = CONNECTION_TYPES[kind]
        cls.conn_type, cls.hook_name = kind, name  # type: ignore[attr-defined]
        # Before 3.2, Airflow looks for this in the class itself, and not in `provider_info`.
        behaviour = {key.replace("-", "_"): value for key, value in fields.items()}
        cls.get_ui_field_behaviour = staticmethod(lambda: behaviour)  # type: ignore[method-assign]

    def get_conn(self) -> Any:
        raise RowgateError(f"Outside rowgate, this connection needs apache-airflow-providers-{self.conn_type}.")

    def test_connection(self) -> tuple[bool, str]:
        """The form's Test button."""
        try:
            return True, self._try()
        except RowgateError as error:
            return False, str(error)

    def _try(self) -> str:
        from rowgate.databases import open_source

        with open_source(find_connection(self.connection_id)):
            return "rowgate can connect."


class MysqlType(_ConnectionType, kind="mysql"):
    pass


class PostgresType(_ConnectionType, kind="postgres"):
    pass


class AppriseType(_ConnectionType, kind="apprise"):
    def _try(self) -> str:
        from rowgate.report.notify import services_of

        services_of(self.connection_id)
        return "Apprise knows this URL. Nothing was sent."
