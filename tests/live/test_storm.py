"""5,000 clients connect at once, drop, and all come back."""

import asyncio
import resource
from collections import Counter

import psutil
import pytest
from django.contrib.auth import get_user_model

from scripts.run import allow_many_files
from tests.support.credentials import jwt_headers
from tests.support.site import Web

CLIENTS, USERS = 5_000, 500
UPGRADE = (
    "Upgrade: websocket\r\nConnection: Upgrade\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n"
)
STREAMS = [("/api/events", "", b"count"), ("/ws/notifications", UPGRADE, b"HELLO")]


async def connect(port, token, path, headers, greeting):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(
        f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {token}\r\n{headers}\r\n".encode()
    )
    try:
        await reader.readuntil(greeting)
    except (asyncio.IncompleteReadError, ConnectionError):
        return "dropped", writer
    return "greeted", writer


async def storm(port, tokens):
    clients = (connect(port, tokens[n % USERS], *STREAMS[n % 2]) for n in range(CLIENTS))
    results = await asyncio.gather(*clients)
    for _, writer in results:
        writer.transport.abort()
    return Counter(outcome for outcome, _ in results)


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_every_client_of_a_reconnect_storm_is_served_within_a_gigabyte(transactional_db):
    allow_many_files()
    model = get_user_model()
    users = model.objects.bulk_create(model(username=f"storm{n}") for n in range(USERS))
    tokens = [jwt_headers(user)["Authorization"] for user in users]
    with Web(options=["--verbosity", "0"]) as web:
        psutil.Process(web.pid).rlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        for _ in range(2):
            assert asyncio.run(storm(web.port, tokens)) == {"greeted": CLIENTS}
