"""Airflow's simple logins, plus a user who may read only the DAG that has their name."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class PerDagAuthManager(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **others):
        is_confined = user.get_name().startswith("only_") and details and details.id
        if is_confined and details.id != user.get_name().removeprefix("only_"):
            return False
        return super().is_authorized_dag(user=user, details=details, **others)
