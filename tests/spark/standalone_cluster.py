"""Start a standalone Spark master and its workers as processes on the loopback interface."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark

HOST = "127.0.0.1"
STARTUP_TIMEOUT_SECONDS = 120


@contextmanager
def run_standalone_cluster(work_directories):
    """Yield the URL of a master that has a worker with one core for each of `work_directories`."""
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    master_url = f"spark://{HOST}:{port}"
    with ExitStack() as processes:
        master = processes.enter_context(run_daemon("master.Master", "--port", str(port)))
        wait_until_listening(master, port)  # A worker would wait for seconds before it retries.
        for directory in work_directories:
            options = ["--cores", "1", "--memory", "1g", "--work-dir", directory]
            processes.enter_context(run_daemon("worker.Worker", *options, master_url))
        yield master_url


@contextmanager
def run_daemon(class_name, *arguments):
    """Run a class of org.apache.spark.deploy for the duration of the block."""
    spark_home = Path(pyspark.__file__).parent
    command = [spark_home / "bin" / "spark-class", f"org.apache.spark.deploy.{class_name}"]
    variables = {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_HOME": str(spark_home),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    with subprocess.Popen(
        [*command, "--host", HOST, "--webui-port", "0", *arguments], env=os.environ | variables
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until_listening(process, port):
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while True:
        try:
            return socket.create_connection((HOST, port)).close()
        except ConnectionRefusedError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
