"""What daphne lets through, with no proxy in front of it."""

import socket
from http.client import HTTPResponse

import httpx
import pytest

from notifications import Inbox, conf
from tests.support.credentials import jwt_headers
from tests.support.waiting import TIMEOUT

CHUNK = b"10000\r\n" + bytes(0x10000) + b"\r\n"


def begin_post(web, path, header):
    client = socket.create_connection(("127.0.0.1", web.port), timeout=TIMEOUT)
    client.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode())
    return client


def assert_refused(client):
    with HTTPResponse(client) as response:
        response.begin()
        assert (response.status, b"1 MiB" in response.read()) == (413, True)


@pytest.mark.parametrize("path", ["/api/notifications/read", "/api/token", "/admin/login/"])
def test_huge_body_is_refused_before_it_is_sent(web, path):
    with begin_post(web, path, f"Content-Length: {10**12}\r\nExpect: 100-continue") as client:
        assert_refused(client)


def test_endless_body_is_refused_and_then_cut_off(web):
    with begin_post(web, "/api/token", "Transfer-Encoding: chunked") as client:
        client.sendall(CHUNK * 17)
        assert_refused(client)
        with pytest.raises(ConnectionError):
            client.recv(1)


def test_body_at_the_limit_is_taken_and_a_client_that_sends_more_gets_its_answer(web, ana):
    most = b'{"ids": []}'.ljust(conf.MAX_BODY_BYTES)
    headers = {**jwt_headers(ana), "Content-Type": "application/json"}
    with httpx.Client(headers=headers, timeout=TIMEOUT) as http:
        bodies = [most, most + b" ", iter([most]), iter([most, b" "]), most * 20]
        answers = [http.post(f"{web.url}/api/notifications/read", content=body) for body in bodies]
    assert [answer.status_code for answer in answers] == [200, 413, 200, 413, 413]


@pytest.mark.parametrize("root", ["https://example.org", "//example.org", "/\\example.org"])
def test_root_path_header_puts_no_foreign_link_into_another_inbox(web, ana, ben, root):
    headers = {**jwt_headers(ana), "Daphne-Root-Path": root}
    assert httpx.post(
        f"{web.url}/api/users/{ben.username}/follow", headers=headers, timeout=TIMEOUT
    ).is_success
    link = Inbox(ben).page().items[0].links.web
    assert httpx.URL(web.url).join(link).host == "127.0.0.1"
