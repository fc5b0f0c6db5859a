import httpx
import pytest

from tests.support.servers import empty_database
from tests.support.site import Web
from tests.support.waiting import TIMEOUT


@pytest.mark.parametrize("key", ["uuid", "text"])
def test_streams_work_in_a_bare_project_with_any_user_key(key, servers, tmp_path, events, socket):
    database = empty_database(servers, tmp_path)
    env = {"USER_KEY": key, "BARE_DATABASE": database, "DJANGO_SETTINGS_MODULE": None}
    with (
        Web(env, application="tests.live.bare_project:application") as web,
        httpx.Client(base_url=web.url, timeout=TIMEOUT) as http,
    ):
        logins = []
        for _ in range(2):
            http.cookies.clear()
            logins.append({"Cookie": f"sessionid={http.get('/sign-in').cookies['sessionid']}"})
        stream = events(web, logins[0], "/inbox/api/notifications/events")
        client = socket(web, logins[1], "/inbox/ws/notifications", origin=web.url)
        assert stream.count() == client.frame()["unseenCount"] == 0

        http.get("/greet-all").raise_for_status()
        assert stream.count() == 1
        assert [client.frame()["notification"]] == http.get("/inbox/api/notifications").json()["results"]
        http.get("/sign-out").raise_for_status()
        assert client.close_frame().code == 4401
