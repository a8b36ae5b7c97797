import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from domain.errors import StartupError
from ops.postgres import PrivateCluster
from ops.postgres_programs import find_programs

USER_OF_THE_CLUSTER = """
import pathlib, signal, sys
from ops.postgres import PrivateCluster
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
with PrivateCluster(pathlib.Path(sys.argv[1])) as cluster:
    print(cluster.postmaster_pid, flush=True)
    sys.stdin.read()
"""


def query(cluster, sql):
    with psycopg.connect(cluster.url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until_gone(pid):
    deadline = time.monotonic() + 60
    while not is_gone(pid):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    wait_until_gone(pid)


@contextmanager
def other_process(data_dir):
    """Yields a process that uses the cluster until its input closes, and the postmaster's pid."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", USER_OF_THE_CLUSTER, data_dir]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], start_new_session=True, **pipes) as process:
        yield process, int(process.stdout.readline())


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    """A stopped cluster that holds one row, below a folder that only we may enter."""
    folder = tmp_path_factory.mktemp("pg") / "data"
    folder.parent.chmod(0o700)
    with PrivateCluster(folder) as cluster:
        query(cluster, "CREATE TABLE kept AS SELECT 'é' AS word")
    return folder


def test_cluster_is_durable_utf8_and_closed_to_other_users(data_dir):
    with PrivateCluster(data_dir, settings={"work_mem": "7MB", "listen_addresses": "127.0.0.1"}) as cluster:
        assert query(cluster, "SELECT current_database()") == "hookledger"
        assert query(cluster, "SHOW server_encoding") == "UTF8"
        assert query(cluster, "SELECT datcollate FROM pg_database WHERE datname = 'hookledger'") == "C"
        assert query(cluster, "SHOW fsync") == "on"
        assert query(cluster, "SHOW work_mem") == "7MB"
        assert query(cluster, "SHOW listen_addresses") == ""
        pid = cluster.postmaster_pid
        assert psutil.Process(pid).uids().effective != 0
        for path in (data_dir.parent, data_dir, data_dir / "postgres", data_dir / "postgres/.s.PGSQL.5432"):
            assert stat.S_IMODE(path.stat().st_mode) == 0o700
    assert cluster.postmaster_pid is None
    wait_until_gone(pid)


def test_long_odd_path_works_after_an_interrupted_initdb(tmp_path):
    data_dir = tmp_path / ('it\'s a long, "long" $path é ' * 6)
    (data_dir / "postgres.unfinished/base").mkdir(parents=True)
    (data_dir / "postgres.unfinished/PG_VERSION").write_text("15\n")
    cluster = PrivateCluster(data_dir)
    assert not cluster.exists
    with cluster:
        assert cluster.exists
        link = Path(conninfo_to_dict(cluster.url)["host"])
        shutil.rmtree(link.parent)  # as a cleaner of /tmp would
        cluster.ensure_running()
        assert query(cluster, "SELECT 1") == 1
    assert not link.parent.exists()
    assert [path.name for path in data_dir.iterdir()] == ["postgres"]


@pytest.mark.parametrize("we_leave_first", [True, False])
def test_whoever_leaves_last_stops_the_server(data_dir, we_leave_first):
    with PrivateCluster(data_dir) as cluster, other_process(data_dir) as (other, pid):
        assert cluster.postmaster_pid == pid
        first, last = (cluster.stop, other.communicate)[:: 1 if we_leave_first else -1]
        first()
        assert query(cluster, "SELECT word FROM kept") == "é"
        last()
        assert cluster.postmaster_pid is None


def test_server_outlives_ctrl_c_and_kill_of_its_starter_and_is_adopted(data_dir):
    with other_process(data_dir) as (other, pid):
        os.killpg(other.pid, signal.SIGINT)
        assert other.stdout.readline() == b"interrupted\n"
        other.kill()
    with PrivateCluster(data_dir) as cluster:
        assert cluster.postmaster_pid == pid
        assert query(cluster, "SELECT word FROM kept") == "é"
    wait_until_gone(pid)


def test_killed_postmaster_comes_back_at_the_same_url_but_not_after_stop(data_dir):
    with PrivateCluster(data_dir) as cluster:
        pid = cluster.postmaster_pid
        cluster.ensure_running()
        assert cluster.postmaster_pid == pid
        query(cluster, "CREATE TABLE committed AS SELECT 7")
        kill(pid)
        cluster.ensure_running()
        assert query(cluster, "TABLE committed") == 7
    cluster.ensure_running()
    assert cluster.postmaster_pid is None


def test_start_after_everything_was_killed_spares_a_process_that_reuses_the_pid(data_dir):
    with other_process(data_dir) as (other, pid):
        other.kill()
        kill(pid)
    owner = (data_dir / "postgres").stat().st_uid
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=owner) as bystander:
        for name in ("postmaster.pid", ".s.PGSQL.5432.lock"):
            file = data_dir / "postgres" / name
            file.write_text(file.read_text().replace(str(pid), str(bystander.pid), 1))
        with PrivateCluster(data_dir) as cluster:
            assert query(cluster, "SELECT word FROM kept") == "é"
        assert bystander.poll() is None


def test_failed_start_quotes_the_server(data_dir):
    with pytest.raises(StartupError, match='invalid value for parameter "work_mem"'):
        PrivateCluster(data_dir, settings={"work_mem": "plenty"}).start()


def test_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "postgres").mkdir()
    (tmp_path / "postgres/notes.txt").write_text("mine")
    with pytest.raises(StartupError, match="holds files but no PostgreSQL cluster"):
        PrivateCluster(tmp_path).start()
    assert (tmp_path / "postgres/notes.txt").read_text() == "mine"


def test_data_folder_that_is_a_file_is_named(tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(StartupError, match="File exists"):
        PrivateCluster(tmp_path / "data").start()


def test_cluster_of_another_version_names_the_package(tmp_path):
    (tmp_path / "postgres").mkdir()
    (tmp_path / "postgres/PG_VERSION").write_text("99\n")
    with pytest.raises(StartupError, match="apt install postgresql-99"):
        PrivateCluster(tmp_path).start()


def test_server_on_path_is_preferred_unless_too_old_or_not_the_clusters(tmp_path, monkeypatch):
    def install(version):
        for name in ("initdb", "postgres"):
            (tmp_path / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {version}'\n")
            (tmp_path / name).chmod(0o755)

    monkeypatch.delenv("HOOKLEDGER_POSTGRES_BIN", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    install("14.2")
    assert find_programs() == find_programs(14) == tmp_path.resolve()
    with pytest.raises(StartupError, match="PostgreSQL 99, which made this data folder"):
        find_programs(99)
    install("13.9")
    monkeypatch.setenv("HOOKLEDGER_POSTGRES_BIN", str(tmp_path))
    with pytest.raises(StartupError, match="PostgreSQL 14 or later was not found"):
        find_programs()
