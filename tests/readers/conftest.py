"""Database servers, which start once for all test modules."""

import pytest
from database_servers import run_mariadb, run_postgresql


@pytest.fixture(scope="session")
def postgresql_url():
    with run_postgresql() as url:
        yield url


@pytest.fixture(scope="session")
def mariadb_url():
    with run_mariadb() as url:
        yield url
