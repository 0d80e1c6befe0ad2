import pytest

from tests.conftest import Project
from tests.databases.pipelines import Site


@pytest.fixture(params=["sqlite", "mysql", "mariadb", "postgres"])
def site(request: pytest.FixtureRequest, project: Project) -> Site:
    """Every database in turn, unless the test is marked with `on`."""
    server = None if request.param == "sqlite" else request.getfixturevalue(request.param)
    project.connect("db", server.uri if server else f"sqlite:///{project.folder}/out.db")
    return Site(project, server)
