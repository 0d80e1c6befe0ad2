from tests.databases.conftest import site

__all__ = ["site"]
