from tests.databases.conftest import site
from tests.engine.related import copy, shop

__all__ = ["copy", "shop", "site"]
