"""A wording that one process stores is shown by every other, from its next read on."""

from contextlib import closing

import httpx

from notifications import set_wording
from tests.live.clients import Socket
from tests.support.credentials import jwt_headers
from tests.support.types.engine import Hello
from tests.support.waiting import TIMEOUT


def test_two_processes_show_a_change_at_once_also_to_a_client_with_an_etag(web, second_web, ana):
    Hello.send(ana)
    tags = {web: "", second_web: ""}

    def listed(server):
        headers = jwt_headers(ana) | {"If-None-Match": tags[server]}
        response = httpx.get(f"{server.url}/api/notifications", headers=headers, timeout=TIMEOUT)
        tags[server] = response.headers["ETag"]
        return response.status_code == 200 and response.json()["results"][0]["text"]

    [usual] = set(map(listed, tags))
    for text in ("First", "Second", None):
        set_wording(Hello, "text", text, language="en")
        assert list(map(listed, tags)) == [text or usual] * 2
        assert list(map(listed, tags)) == [False] * 2


def test_socket_gets_the_wording(web, ana):
    with closing(Socket(web, jwt_headers(ana))) as socket:
        assert socket.frame()["type"] == "HELLO"
        set_wording(Hello, "text", "Reworded", language="en")
        Hello.send(ana)
        assert socket.frame()["notification"]["text"] == "Reworded"
