"""Git over HTTP and ssh, served on loopback from a folder of repositories."""

import getpass
import os
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.repos import ENVIRONMENT


class HttpGit(ThreadingHTTPServer):
    """`git http-backend`. Set `authorization` to demand it, `canned` to answer so, `hanging` to never."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, root, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = root
        self.authorization = None
        self.canned = None
        self.hanging = False
        self.requests = []
        self.hung_up = threading.Event()
        self.scheme = "https" if certificate else "http"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def url(self, repo, host="127.0.0.1"):
        return f"{self.scheme}://{host}:{self.server_port}/{repo.path.relative_to(self.root)}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append((self.path, body))
        with suppress(OSError):
            if server.hanging:
                self.rfile.read(1)
                server.hung_up.set()
            elif server.canned:
                self._answer(*server.canned)
            elif server.authorization and self.headers["Authorization"] != server.authorization:
                self._answer(401, {"WWW-Authenticate": "Basic"}, b"")
            else:
                self._answer(*self._backend(body))

    do_POST = do_GET

    def _backend(self, body):
        path, _, query = self.path.partition("?")
        environment = ENVIRONMENT | {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=environment, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, content

    def _answer(self, status, headers, content):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def new_ssh_key(path):
    """Returns the private and the public key."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)
    return path.read_text(), path.with_suffix(".pub").read_text()


class SshGit:
    def __init__(self, folder):
        self.key, _ = new_ssh_key(folder / "client")
        _, host_key = new_ssh_key(folder / "host")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.known_hosts = folder / "known hosts"
        self.known_hosts.write_text(f"[localhost]:{self.port} {host_key}")

    def url(self, repo):
        return f"ssh://{getpass.getuser()}@localhost:{self.port}{repo.path}"


@contextmanager
def ssh_git(folder):
    server = SshGit(folder)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd run by root wants it
    options = [
        f"ListenAddress=127.0.0.1:{server.port}",
        f"HostKey={folder / 'host'}",
        f"AuthorizedKeysFile={folder / 'client.pub'}",
        "PasswordAuthentication=no",
        "KbdInteractiveAuthentication=no",
        "StrictModes=no",
        "PidFile=none",
        "AcceptEnv=GIT_PROTOCOL",
    ]
    command = ["/usr/sbin/sshd", "-D", "-E", folder / "log", "-f", os.devnull, *(f"-o{o}" for o in options)]
    with subprocess.Popen(command) as process:
        try:
            while not _listens(server.port):
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.02)
            yield server
        finally:
            process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
