import json
import socket
from contextlib import ExitStack, suppress

import pytest

from tests.support import forge
from tests.support.waiting import eventually

MIB = 1024 * 1024
CALLBACK = "/callbacks/forgejo/push"


def problem(response):
    assert response.headers["Content-Type"] == "application/problem+json"
    return response.status_code, response.json()["detail"]


def push(**fields):
    return json.dumps(forge.push("A", "B") | fields).encode()


def head(length):
    lines = [f"POST {CALLBACK} HTTP/1.1", "Host: x", "X-Forgejo-Signature: 00", f"Content-Length: {length}"]
    return "\r\n".join([*lines, "", ""]).encode()


def connect(service):
    return socket.create_connection(("127.0.0.1", int(service.port)), timeout=60)


def test_a_bad_callback_gets_a_4xx_that_names_the_cause_and_stores_nothing(service):
    service.watch()
    length = len(service.events())
    for body, cause in [
        (push()[:-20], "truncated"),
        (b"", "not valid JSON"),
        (b"[]", "Expected `object`"),
        (b"payload=%7B", "not valid JSON"),
        (push(ref="refs/heads/a\0b"), "ref: holds a NUL"),
        (push(ref="refs/heads/\ud800"), "lone surrogate"),
        (push(ref="refs/heads/" + "語" * 400), "ref: is longer"),
        (push(ref=7), "ref: Expected `str`"),
        (push(after="main"), "after: must be a commit id"),
        (push(repository={"full_name": "a\0"}), "repository.full_name: holds a NUL"),
        (push(repository={"full_name": "a", "html_url": "\0"}), "repository.html_url: holds a NUL"),
        (b'{"commits":[' + b"{}," * 600_000, "more than 500,000 values"),
        (push(commits=[{"id": "", "added": ["a\0"]}]), "file name holds a NUL"),
        (push(ref="é").replace(b"\\u00e9", b"\xe9"), "not valid JSON"),
        (b'{"extra":' + b"[" * 490_000, "nested too deeply"),
    ]:
        signed = b"{" if body.startswith(b"payload=") else body
        status, detail = problem(service.callback(forge.headers(signed), body))
        assert (status, cause in detail) == (400, True), detail
        assert service.callback(forge.headers(signed, secret="wrong"), body).status_code == 401
    for signature in ("", "é", "sha256="):
        assert (
            service.callback(forge.headers(push()) | {"X-Forgejo-Signature": signature}, push()).status_code
            == 401
        )
    assert problem(service.callback(forge.headers(push(), event=""), push())) == (
        400,
        "X-Forgejo-Event: is missing",
    )
    too_large = (413, "the body is larger than 25 MiB")
    assert problem(service.callback(forge.headers(b""), b" " * (25 * MIB + 1))) == too_large
    assert problem(service.callback(forge.headers(b""), iter([b" " * MIB] * 26))) == too_large
    with connect(service) as cut_short:
        cut_short.sendall(head(100) + b"{")
    assert len(service.events()) == length

    # A NUL in what is not used costs no push, and neither does a backslash before "u0000".
    commit = {"id": forge.sha("B"), "message": "a\0b", "added": ["\\u0000", "it's"]}
    answer = service.push("A", "B", "it's\"{a,b}\\", commits=[commit], pusher={"login": "\0"})
    assert answer["outcome"] == "recorded"
    assert [each["branch"] for each in service.items("/api/branches")] == ["it's\"{a,b}\\"]
    assert service.request("GET", f"/api/trace/{answer['receipt_id']}").ok
    assert "Traceback" not in service.output


def test_a_bad_api_request_names_the_field(service):
    subscription = {"url": "http://127.0.0.1:9/", "events": ["branch.updated"]}
    for fields, cause in [
        ({"url": "ftp://example.com"}, "url: must be an http"),
        ({"url": "http://127.0.0.1:99999"}, "url: the host or port"),
        ({"url": "http://user:hunter2@127.0.0.1/"}, "authorization_ref"),
        ({"events": []}, "events: "),
        ({"events": ["push"]}, "events[0]: "),
        ({"name": "a\0"}, "name: holds a NUL"),
        ({"max_in_flight": 0}, "max_in_flight: "),
        ({"secret": "hunter2"}, "unknown field `secret`"),
    ]:
        status, detail = problem(
            service.request("POST", "/api/webhook-subscriptions", json=subscription | fields)
        )
        assert (status, cause in detail, "hunter2" in detail) == (422, True, False), detail
    for path, status, cause in [
        ("/api/events?limit=1001", 422, "limit"),
        ("/api/events?cursor=x", 422, "cursor"),
        ("/api/events?since=yesterday", 422, "since"),
        ("/api/events?since=2026-01-01T00:00:00", 422, "timezone"),
        ("/api/events?type=%00", 422, "type"),
        ("/api/events?repo=x", 422, "`repo`"),
        ("/api/deliveries?state=lost", 422, "state"),
        ("/api/deliveries?event_id=1", 422, "event_id"),
        ("/api/deliveries/1", 404, "id"),
        ("/api/trace/%00", 404, "nothing in the log"),
        ("/nowhere", 404, "Not Found"),
    ]:
        answer = problem(service.request("GET", path))
        assert (answer[0], cause in answer[1]) == (status, True), answer
    watches = "/api/listeners/branches"
    assert problem(service.request("POST", watches, json={"repo_id": "a*", "branch": "b"}))[0] == 422
    assert problem(service.request("POST", watches, data=b"{"))[0] == 400
    assert problem(service.request("POST", watches, data=b" " * (MIB + 1))) == (
        413,
        "the body is larger than 1 MiB",
    )
    assert service.events() == []


def test_an_offer_of_http2_is_declined_and_the_body_still_read(service):
    service.watch()
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    answers = [service.callback(forge.headers(push()) | offer, push()).json()["outcome"] for _ in range(2)]
    assert answers == ["recorded", "duplicate"]


def test_slow_and_oversized_senders_are_cut_off_while_others_are_served(service):
    service.watch()
    with ExitStack() as stack:
        silent, slow_head, slow_body, huge_head, announced = (
            stack.enter_context(connect(service)) for _ in range(5)
        )
        slow_head.sendall(b"POST / HTTP/1.1\r\nHost")
        slow_body.sendall(head(100) + b"{")
        announced.sendall(head(10**12))
        assert announced.recv(12) == b"HTTP/1.1 413"
        huge_head.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * 70_000)
        assert huge_head.recv(12) == b"HTTP/1.1 431"

        with connect(service) as trailing:
            chunked = head(0).replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
            with pytest.raises(ConnectionError):
                trailing.sendall(chunked + b"1\r\nx\r\n0\r\n" + b"a: b\r\n" * (5 * MIB))

        hoarders = [stack.enter_context(connect(service)) for _ in range(4)]
        for hoarder in hoarders:
            hoarder.sendall(head(25 * MIB) + b" " * (20 * MIB))
        assert service.push("A", "B")["outcome"] == "recorded"
        answers = sorted(hoarder.recv(12) for hoarder in hoarders)
        assert answers == [b"HTTP/1.1 408"] * 3 + [b"HTTP/1.1 503"]

        assert slow_body.recv(12) == b"HTTP/1.1 408"
        for connection in (silent, slow_head):
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""
    large = {"id": forge.sha("C"), "message": "x" * (20 * MIB)}
    assert eventually(lambda: service.push("B", "C", commits=[large]))["outcome"] == "recorded"
