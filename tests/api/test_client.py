"""client.js in Chromium, against the real server."""

import json
import random
import re
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from notifications import Actor, Inbox, watch_token
from tests.pages.conversation import comment
from tests.support.credentials import cookies_for, jwt_headers
from tests.support.processes import ROOT, output_of
from tests.support.servers import require_program
from tests.support.types.api import Petition
from tests.support.types.conversations import Discussed, replies
from tests.support.types.engine import Cheered, Hello, Nag
from tests.support.waiting import wait_until

CLIENT = ROOT / "notifications/static/notifications"
START = """async (options) => {
  // A failure after the server has done the work, which going offline cannot bring about.
  const realFetch = fetch;
  window.answersToLose = 0;
  window.fetch = async (url, init) => {
    const response = await realFetch(url, init);
    if (["POST", "DELETE"].includes(init.method) && answersToLose && answersToLose--) throw new TypeError("Lost");
    return response;
  };
  const { createInbox } = await import("/static/notifications/client.js");
  window.inbox = createInbox(options);
  window.unsubscribe = inbox.subscribe(() => {});
}"""


class Store:
    def __init__(self, page, **options):
        self.page = page
        page.evaluate(START, options)
        self.until(status="ready")

    @property
    def snapshot(self):
        return self.page.evaluate("JSON.parse(JSON.stringify(inbox.getSnapshot()))")

    @property
    def ids(self):
        return [item["id"] for item in self.snapshot["items"]]

    def until(self, **wanted):
        wait_until(lambda: wanted.items() <= self.snapshot.items(), message=f"the snapshot has {wanted}")
        return self.snapshot

    def start(self, method, *arguments):
        """Call a method without waiting for the server."""
        self.page.evaluate("([method, args]) => void inbox[method](...args)", [method, list(arguments)])

    def finish(self, method, *arguments):
        """Call a method, and return the code of its refusal."""
        call = "([method, args]) => inbox[method](...args).then(() => null, (error) => error.code)"
        return self.page.evaluate(call, [method, list(arguments)])


@pytest.fixture
def store_for(page_for):
    """`store_for(user, by="cookie", **options)`, on a page that runs no script of its own."""

    def make(user, by="cookie", **options):
        page = page_for(user if by == "cookie" else None, "/health")
        if by == "token":
            options["headers"] = jwt_headers(user, timedelta(hours=1))
        return Store(page, **options)

    return make


def all_items(inbox, **filters):
    items, cursor = [], None
    while True:
        page = inbox.page(cursor=cursor, **filters)
        items += [item.as_json() for item in page.items]
        if not (cursor := page.next_cursor):
            return items


@pytest.mark.parametrize(
    ("by", "seed", "tenant", "filters"),
    [("cookie", 1, None, {}), ("token", 2, "red", {}), ("token", 3, None, {"unread": True})],
)
def test_random_writes_through_a_failing_network_end_equal_to_the_server(
    store_for, ana, by, seed, tenant, filters
):
    chance, inbox = random.Random(seed), Inbox(ana, tenant=tenant)

    def send():
        chance.choice([Hello, Nag, Cheered, Petition]).send(
            ana,
            key=str(chance.randrange(25)),
            payload={"n": chance.random()},
            tenant=chance.choice([None, "red", "blue"]),
        )

    for _ in range(25):
        send()
    store, gone = store_for(ana, by, tenant=tenant, filters={**filters, "limit": 5}), []
    for _ in range(80):
        step, id = chance.randrange(14), chance.choice(store.ids or [None])
        if step < 3 or id is None:
            send()
        elif step == 3:
            store.page.context.set_offline(chance.random() < 0.4)
        elif step == 4:
            store.page.evaluate("answersToLose = 1")
        elif step == 5:
            chance.choice([inbox.mark_read, inbox.delete, inbox.archive])([id])
        elif step == 6:
            store.start(chance.choice(["loadMore", "loadMore", "markAllRead"]))
        elif step == 7 and gone:
            store.start(chance.choice(["undo", "markUnread", "unarchive"]), gone.pop())
        elif step == 8:
            store.start("act", id, chance.choice(["grant", "veto"]))
        elif step == 9:
            store.start("snooze", id, "2999-01-01T00:00:00Z")
            gone.append(id)
        else:
            store.start(chance.choice(["markRead", "markUnread", "archive", "delete"]), id)
            gone.append(id)

    store.page.evaluate("answersToLose = 0")
    store.page.context.set_offline(False)
    store.until(pending=0, status="ready")
    send()  # Only the stream can tell of this one.
    store.until(version=inbox.version)
    while store.snapshot["hasMore"]:
        store.finish("loadMore")
    snapshot = store.snapshot
    assert snapshot["items"] == all_items(inbox, **filters) != []
    assert (snapshot["unreadCount"], snapshot["tenants"]) == (
        inbox.unread_count,
        Inbox(ana).unread_by_tenant(),
    )


def test_offline_writes_show_at_once_and_arrive_in_order(store_for, ana):
    for _ in range(3):
        Hello.send(ana)
    store = store_for(ana)
    first, second, third = store.ids
    store.page.context.set_offline(True)
    store.start("delete", first)
    store.start("markAllRead")
    store.start("markUnread", third)
    assert (store.ids, store.until(status="offline", pending=3)["unreadCount"]) == ([second, third], 1)
    assert Inbox(ana).unread_count == 3

    Hello.send(ana)  # The user has not seen it, so it stays unread.
    store.page.context.set_offline(False)
    snapshot = store.until(pending=0, unreadCount=2)
    assert [item["read_at"] is None for item in snapshot["items"]] == [True, False, True]
    assert snapshot["items"] == all_items(Inbox(ana))


def test_refused_write_is_taken_back_and_a_lost_answer_is_no_refusal(store_for, ana):
    Petition.send(ana)
    store = store_for(ana, "token")
    before, (id,) = store.snapshot, store.ids
    shown = store.page.evaluate("(id) => (inbox.act(id, 'veto'), inbox.getSnapshot().unreadCount)", id)
    assert shown == 0
    assert store.until(pending=0)["items"] == before["items"]
    assert store.page.evaluate("inbox.getSnapshot().error.message") == "Only an owner may veto."
    assert store.finish("snooze", id, "2001-01-01T00:00Z") == "invalid"

    store.page.evaluate("answersToLose = 1")
    assert store.finish("act", id, "grant") is None
    assert store.until(pending=0, error=None)["items"][0]["answer"]["text"] == "Granted"
    assert store.finish("act", id, "grant") == "already_answered"


def test_bundled_store_follows_its_bundles_and_a_reset(store_for, ana):
    Cheered.send(ana, actor=Actor("One"))
    store = store_for(ana, filters={"bundled": True}, baseUrl="/api/notifications/")
    Cheered.send(ana, actor=Actor("Two"))
    (card,) = store.until(unreadCount=2)["items"]
    assert card["bundle_size"] == 2
    store.finish("delete", card["id"])
    store.until(items=[], unreadCount=0, pending=0)
    store.finish("undo", card["id"])
    store.until(unreadCount=2)
    Inbox(ana).clear()
    store.until(items=[], unreadCount=0)


def test_store_keeps_nothing_of_a_user_who_has_left(store_for, web, ana, ben):
    Hello.send(ana)
    Hello.send([ana, ben])
    store = store_for(ana)
    context = store.page.context
    Hello.send(ana)
    store.until(unreadCount=3)  # The stream has told the store whose it is.
    context.set_offline(True)
    store.start("clear")
    store.until(status="offline")

    def reconnect():
        store.page.evaluate("dispatchEvent(new Event('online'))")

    context.add_cookies(
        [{"name": name, "value": value, "url": web.url} for name, value in cookies_for(ben).items()]
    )
    context.set_offline(False)
    store.until(items=all_items(Inbox(ben)), unreadCount=1, pending=0)
    Session.objects.all().delete()
    reconnect()
    store.until(status="signedOut", items=[], unreadCount=0)


def test_retried_reply_is_taken_once_and_watches_are_made_and_ended(store_for, ana, issue):
    late, item, token = comment(ana, issue, key="late"), comment(ana, issue), watch_token(ana, issue)
    store = store_for(ana)
    store.page.evaluate("answersToLose = 1")
    assert store.finish("reply", str(item.id), "Hi") is None
    assert store.finish("reply", str(item.id), "forbidden") == "refused"

    Discussed.retract(key="late")
    store.page.evaluate("answersToLose = 1")
    assert store.finish("reply", str(late.id), "Too late") == "not_found"
    assert replies() == ["ana: Hi"]

    for method, argument in (("unwatch", token), ("unwatch", None), ("unwatchFrom", str(item.id))):
        assert store.finish("watch", token) is None
        [watch] = store.page.evaluate("inbox.watches({limit: 5})")["results"]
        assert store.finish(method, argument or watch["id"]) is None
        assert not Inbox(ana).is_watching(issue)


def test_documented_react_example_passes_tsc_and_runs(page_for, node_modules, tmp_path, ana, ben):
    example = re.search(r"## React\n\n```tsx\n(.*?)```", (ROOT / "docs/client.md").read_text(), re.S)[1]
    assert len(example.splitlines()) < 20
    Petition.send(ana, actor=ben)
    item = json.dumps(Inbox(ana).page().items[0].as_json())
    (tmp_path / "example.tsx").write_text(example)
    (tmp_path / "main.tsx").write_text(f"""
        import {{ StrictMode }} from "react";
        import {{ createRoot }} from "react-dom/client";
        import {{ createInbox, type Inbox, type Notification }} from "belfry-client";
        import {{ Notifications }} from "./example";

        // tsc refuses a field that either the types or the real objects lack.
        export const item: Notification = {item};
        export const methods: Record<keyof Inbox, 1> = METHODS;
        export const snapshot: ReturnType<ReturnType<typeof createInbox>["getSnapshot"]> = SNAPSHOT;
        createRoot(document.body).render(<StrictMode><Notifications /></StrictMode>);
    """)
    page = page_for(ana, "/health")
    store, main = Store(page), tmp_path / "main.tsx"
    methods = page.evaluate("unsubscribe(), Object.fromEntries(Object.keys(inbox).map((name) => [name, 1]))")
    main.write_text(
        main.read_text()
        .replace("METHODS", json.dumps(methods))
        .replace("SNAPSHOT", json.dumps(store.snapshot))
    )

    (tmp_path / "package.json").write_text("{}")
    install = ["install", "--install-links", "--offline", "--no-audit", "--no-fund", CLIENT]
    output_of([require_program("npm"), *install], cwd=tmp_path)
    for name in ("react", "react-dom", "@types"):
        (tmp_path / "node_modules" / name).symlink_to(node_modules / name)
    tsc = ["--noEmit", "--strict", "--jsx", "react-jsx", "--module", "preserve", "main.tsx"]
    output_of([node_modules / ".bin/tsc", *tsc], cwd=tmp_path)
    bundle = ["--bundle", "--jsx=automatic", "--outfile=app.js", "main.tsx"]
    output_of([node_modules / ".bin/esbuild", *bundle], cwd=tmp_path)

    page.add_script_tag(path=tmp_path / "app.js")
    expect(page.get_by_role("heading")).to_have_text("1 unread")
    page.get_by_role("button", name="Grant").click()
    expect(page.locator("p")).to_have_text("Ben asks for your consent Granted")
    Hello.send(ana, actor=ben)
    page.get_by_role("button", name="Mark read").click()
    expect(page.get_by_role("heading")).to_have_text("0 unread")
    wait_until(lambda: Inbox(ana).unread_count == 0)
