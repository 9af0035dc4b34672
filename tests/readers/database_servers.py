"""Start PostgreSQL and MariaDB on the loopback interface, with data in a temporary directory."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy

STARTUP_TIMEOUT_SECONDS = 120
SERVER_UTC_OFFSET = "-04:00"


@contextmanager
def run_postgresql():
    """Yield the URL of a server whose default time zone is America/New_York."""
    pytest.importorskip("psycopg")
    initdb = find_program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))
    with create_data_directory() as (directory, user):
        process_options = {"user": user, "cwd": directory}
        setup_command = [initdb, "-D", directory, "-U", "tester", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(
            [*setup_command, "--no-locale"], check=True, capture_output=True, **process_options
        )
        port = find_free_port()
        command = [initdb.resolve().with_name("postgres"), "-D", directory, "-F", "-k", ""]
        command += ["-h", "127.0.0.1", "-p", str(port), "-c", "TimeZone=America/New_York"]
        url = f"postgresql+psycopg://tester@127.0.0.1:{port}/postgres"
        with run_server(command, url, process_options, signal.SIGINT):  # SIGTERM waits for clients.
            yield url


@contextmanager
def run_mariadb():
    """Yield the URL of a server whose default time zone is SERVER_UTC_OFFSET."""
    pytest.importorskip("pymysql")
    installer, server = find_program("mariadb-install-db"), find_program("mariadbd", "/usr/sbin")
    with create_data_directory() as (directory, user):
        process_options = {"user": user, "cwd": directory}
        options = ["--no-defaults", f"--datadir={directory}", "--innodb-log-file-size=4M"]
        setup_command = [installer, *options, "--auth-root-authentication-method=normal"]
        subprocess.run(setup_command, check=True, capture_output=True, **process_options)
        port = find_free_port()
        command = [server, *options, "--bind-address=127.0.0.1", f"--port={port}"]
        command += [f"--socket={directory}/socket", f"--default-time-zone={SERVER_UTC_OFFSET}"]
        url = f"mysql+pymysql://root@127.0.0.1:{port}/test"
        with run_server(command, url, process_options):
            yield url


def execute_statements(url, *statements):
    """Run and commit each of `statements`."""
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        if engine.dialect.name == "postgresql":  # CREATE DATABASE cannot be in a transaction.
            connection.execution_options(isolation_level="AUTOCOMMIT")
        for statement in statements:
            connection.exec_driver_sql(statement)
            connection.commit()


def fetch_rows(url, query):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
        return list(map(tuple, connection.exec_driver_sql(query)))


def list_tables(url):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    return sorted(sqlalchemy.inspect(engine).get_table_names())


@contextmanager
def reserve_closed_port():
    """Yield a loopback port that refuses connections, and that no other process can take."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


def find_program(name, *extra_directories):
    search_path = os.pathsep.join([os.environ["PATH"], *map(str, extra_directories)])
    if not (program := shutil.which(name, path=search_path)):
        pytest.skip(f"install the database server that provides {name}")
    return Path(program)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def create_data_directory():
    """Yield a directory and the user to run a server as. Neither server runs as root."""
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)
        yield directory, user


@contextmanager
def run_server(command, url, process_options, stop_signal=signal.SIGTERM):
    """Run `command` for the duration of the block, which starts once `url` accepts queries."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **process_options) as process:
        try:
            wait_until_ready(process, url)
            yield
        finally:
            process.send_signal(stop_signal)
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()


def wait_until_ready(process, url):
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while True:
        try:
            return execute_statements(url, "SELECT 1")
        except sqlalchemy.exc.OperationalError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
