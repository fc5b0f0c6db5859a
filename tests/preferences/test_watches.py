"""Watches. tests/inbox/test_against_a_model.py tries the rule for who watches in every order."""

import threading
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.db.models import Count, Window
from django.db.models.functions import RowNumber
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from notifications import Inbox, InvalidInput, Tenants, erase, refresh, watch_token, watchers
from notifications.inbox import erasing, watch_reasons
from notifications.models import Job, Watch
from notifications.public.watching import read_token
from notifications.testing import run_jobs
from tests.support.factories import UserFactory
from tests.support.threads import together
from tests.support.types.conversations import Discussed, new_issue, new_project
from tests.support.types.engine import Hello
from tests.support.work import run_due_jobs

pytestmark = pytest.mark.django_db
User = get_user_model()


class Groups(Tenants):
    model = Group

    def members(self, tenant):
        return tenant.user_set.all()


@pytest.fixture
def project():
    return new_project()


@pytest.fixture
def issue(project):
    return new_issue(project)


def comment_on(issue, declared=Discussed, **options):
    declared.publish(subject=issue, payload={"words": "Hello"}, **options)
    for error in run_due_jobs():
        raise error


def unread(*users):
    return [Inbox(user).unread_count for user in users]


def names(inbox, **options):
    return [watch.name for watch in inbox.watches(**options).items]


def watching(count, *objs):
    users = UserFactory.create_batch(count)
    for user in users:
        for obj in objs:
            Inbox(user).watch(obj)
    return users


class TestPublishing:
    def test_watch_grants_no_access(self, issue, settings):
        settings.NOTIFICATIONS = settings.NOTIFICATIONS | {"TENANTS": f"{__name__}.Groups"}
        users = _member, outsider, inactive, muting, excluded, _stranger = watching(6, issue)
        team = Group.objects.create(name="Red")
        team.user_set.set(users[:5])
        User.objects.filter(pk=outsider.pk).update(last_name="Outsider")
        User.objects.filter(pk=inactive.pk).update(is_active=False)
        Inbox(muting).mute(subject=issue)
        comment_on(issue, tenant=team, exclude=excluded)
        assert unread(*users) == [1, 0, 0, 0, 0, 0]
        assert set(watchers(issue)) == set(users)

    def test_watchers_of_several_objects_are_told_once_over_several_steps(self, issue, project, configure):
        configure(CHUNK_SIZE=1)
        users = watching(24, issue, project)
        Inbox(users[20]).unwatch(issue)
        Inbox(users[21], tenant="acme").watch(issue)
        comment_on(issue, actor=users[3])
        assert unread(*users) == [int(place not in (3, 20)) for place in range(24)]

    def test_scheduled_publish_asks_who_watches_when_it_is_due(self, issue, ana, ben, time_machine):
        Inbox(ana).watch(issue)
        comment_on(issue, send_at=timezone.now() + timedelta(hours=1))
        Inbox(ana).unwatch(issue)
        Inbox(ben).watch(issue)
        time_machine.move_to(timezone.now() + timedelta(hours=2))
        run_jobs()
        assert unread(ana, ben) == [0, 1]

    @pytest.mark.parametrize(
        ("audience", "told"),
        [
            (lambda users: User.objects, [1, 1, 0, 1]),
            (lambda users: users.none(), [0, 0, 0, 0]),
            (lambda users: users.order_by("-pk")[:2], [0, 0, 0, 1]),
            (lambda users: users.filter(first_name="0").union(users.filter(first_name="2")), [1, 0, 0, 0]),
            (lambda users: users.difference(users.filter(first_name="0")), [0, 1, 0, 1]),
            (lambda users: users.filter(groups__isnull=False), [0, 1, 0, 1]),
            (lambda users: users.filter(groups__isnull=False).distinct().order_by("?"), [0, 1, 0, 1]),
            (lambda users: users.annotate(rank=Count("groups")).filter(rank=2), [0, 1, 0, 0]),
            (
                lambda users: users.annotate(rank=Window(RowNumber(), order_by="pk")).filter(rank=1),
                [1, 0, 0, 0],
            ),
            (lambda users: users.select_for_update().only("email"), [1, 1, 0, 1]),
            (lambda users: watchers(*Group.objects.all()), [0, 0, 0, 1]),
            pytest.param(
                lambda users: users.order_by("is_active", "pk").distinct("is_active"),
                [1, 0, 0, 0],
                marks=pytest.mark.postgres,
            ),
        ],
    )
    def test_any_queryset_is_an_audience(self, declare, issue, audience, told):
        users = [UserFactory(first_name=str(number)) for number in range(4)]
        red, blue = (Group.objects.create(name=name) for name in ("Red", "Blue"))
        red.user_set.set(users[1:])
        blue.user_set.set(users[1:3])
        for user in (*users[:2], users[3]):
            Inbox(user).watch(issue)
        Inbox(users[3]).watch(red)
        comment_on(issue, declare(bases=(Discussed,), audience=lambda *_: audience(User.objects.all())))
        assert (unread(*users), Job.objects.count()) == (told, 0)

    @pytest.mark.parametrize(
        ("watched", "told"),
        [
            (lambda issue: [], 0),
            (lambda issue: [None], 0),
            (lambda issue: (one for one in (None, issue, issue)), 1),
            (lambda issue: type(issue).objects.filter(pk=issue.pk), 1),
            (lambda issue: [*(Group(pk=number) for number in range(600)), issue], 1),
        ],
    )
    def test_watched_may_give_any_iterable(self, declare, issue, watched, told):
        users = watching(1, issue)
        comment_on(issue, declare(bases=(Discussed,), watched=lambda self, event: watched(event.subject)))
        assert (unread(*users), Job.objects.count()) == ([told], 0)

    @pytest.mark.parametrize(
        ("watched", "complaint"),
        [
            (lambda issue: issue, "must return a list of model instances, not Permission"),
            (lambda issue: None, "must return a list of model instances, not NoneType"),
            (lambda issue: [issue.pk], "must be a model instance, not int"),
            (lambda issue: [Group()], "is a Group that is not saved"),
        ],
    )
    def test_mistake_in_watched_is_named_and_tells_nobody(self, declare, issue, watched, complaint):
        users = watching(1, issue)
        with pytest.raises((TypeError, InvalidInput), match=rf"Sample.watched\(\) {complaint}"):
            comment_on(issue, declare(bases=(Discussed,), watched=lambda self, event: watched(event.subject)))
        assert (unread(*users), Job.objects.get().attempts) == ([0], 1)

    def test_type_without_watched_or_reply_pays_nothing(self, ana, ben, issue):
        def statements():
            with CaptureQueriesContext(connection) as captured:
                Hello.publish(subject=issue)
                run_due_jobs()
                Hello.send(ana, subject=issue)
                item = Inbox(ana).page().items[0]
                assert (watch_reasons.targets_of(item.type, item.event_id), item.can_reply) == ([], False)
                Inbox(ana).open(item.id)
            return [query["sql"] for query in captured]

        statements()  # The first also makes the inboxes.
        alone = statements()
        Inbox(ana).watch(issue)
        Inbox(ben).unwatch(issue)
        beside_watches = statements()
        assert (len(beside_watches), unread(ben)) == (len(alone), [3])
        assert [text for text in beside_watches if "belfry_watch" in text or "belfry_reply" in text] == []

    def test_statements_do_not_grow_with_the_watchers(self, issue, project):
        def statements(more):
            watching(more, issue, project)
            with CaptureQueriesContext(connection) as captured:
                comment_on(issue)
            return len(captured), sum("belfry_watch" in query["sql"] for query in captured)

        statements(1)  # The first in a process reads a little more.
        assert statements(2) == (statements(10)[0], 1)


class TestChoosing:
    def test_list_is_in_pages_newest_first(self, ana, project):
        inbox, issues = Inbox(ana), [new_issue(project, f"Issue {number}") for number in range(5)]
        for issue in issues:
            inbox.watch(issue, automatic=issue is issues[4])
        inbox.unwatch(issues[2])
        first = inbox.watches(limit=2)
        last = inbox.watches(first.next_cursor, limit=2)
        assert [watch.value for watch in first.items + last.items] == [
            f"auth.permission:{issues[place].pk}" for place in (4, 3, 1, 0)
        ]
        assert ([watch.automatic for watch in first.items], last.next_cursor) == ([True, False], None)

    def test_choosing_again_keeps_one_row(self, ana, issue):
        inbox = Inbox(ana)
        for _ in range(3):
            inbox.watch(issue, automatic=True)
        assert Watch.objects.count() == 1
        Inbox(ana, tenant="acme").watch(issue)
        for choose in (inbox.watch, inbox.unwatch, inbox.watch):
            choose(issue)
        assert Watch.objects.count() == 1

    @pytest.mark.parametrize(
        ("call", "complaint"),
        [
            (lambda inbox: inbox.watch("auth.group:1"), "must be a model instance, not str"),
            (lambda inbox: inbox.watch(None), "must be a model instance, not NoneType"),
            (lambda inbox: inbox.unwatch(Group()), "Group that is not saved"),
            (lambda inbox: inbox.is_watching([inbox.user]), "must be a model instance, not list"),
            (lambda inbox: watchers(Group), "must be a model instance"),
            (lambda inbox: inbox.watches("-1"), "not a cursor"),
            (lambda inbox: inbox.watches("9" * 19), "not a cursor"),
            (lambda inbox: inbox.watches(limit="all"), "limit must be a whole number"),
        ],
    )
    def test_bad_input_is_named(self, ana, call, complaint):
        with pytest.raises(InvalidInput, match=complaint):
            call(Inbox(ana))

    def test_nobody_watches_nothing(self, ana):
        assert (Inbox(ana).is_watching(), Inbox(ana).is_watching(None), list(watchers(None))) == (
            False,
            False,
            [],
        )

    def test_async(self, ana, issue, project):
        async def choose(inbox):
            await inbox.awatch(project)
            await inbox.aunwatch(issue)
            return await inbox.ais_watching(issue, project), len((await inbox.awatches()).items)

        assert async_to_sync(choose)(Inbox(ana)) == (False, 1)

    def test_token_holds_for_one_user_and_one_object(self, ana, ben, issue):
        token = watch_token(ana, issue)
        assert read_token(ana.pk, token).target == f"auth.permission:{issue.pk}"
        for user, wrong in ((ben, token), (ana, token[1:]), (ana, ""), (ana, "é:é")):
            with pytest.raises(InvalidInput, match="not valid"):
                read_token(user.pk, wrong)

    def test_refresh_renames_a_watched_user_and_nothing_else(self, ana, ben):
        group = Group.objects.create(name="Open")
        for obj in (ben, group):
            Inbox(ana).watch(obj)
        ben.first_name, ben.last_name, group.name = "Former", "member", "Secret"
        for obj in (ben, group):
            refresh(obj)
        assert names(Inbox(ana)) == ["Open", "Former member"]

    def test_reason_is_the_deciding_watch(self, ana, issue, project):
        inbox = Inbox(ana)
        inbox.watch(project)
        comment_on(issue)
        [item] = inbox.page().items

        def reason():
            found = watch_reasons.find(ana.pk, item, watch_reasons.targets_of(item.type, item.event_id))
            return found and (found.watch.name, found.narrowest_name)

        assert reason() == (str(project), "Broken link")
        inbox.watch(issue, automatic=True)
        assert reason() == (str(issue), "Broken link")
        inbox.unwatch(issue)
        assert reason() is None


class TestDeleting:
    @pytest.mark.parametrize("remove", [erase, lambda user: user.delete()], ids=["erased", "deleted"])
    def test_user_takes_along_their_watches_and_those_of_them(self, ana, ben, issue, remove):
        for user, obj in ((ana, issue), (ben, ana), (ben, issue)):
            Inbox(user).watch(obj)
        remove(ana)
        assert list(Watch.objects.values_list("user", "name")) == [(ben.pk, str(issue))]

    @pytest.mark.django_db(transaction=True)
    def test_tenant_takes_along_its_watches_and_those_of_it(self, ana, issue, settings):
        settings.NOTIFICATIONS = settings.NOTIFICATIONS | {"TENANTS": f"{__name__}.Groups"}
        erasing.follow(Group)
        red, blue = (Group.objects.create(name=name) for name in ("Red", "Blue"))
        Inbox(ana).watch(red)
        for team in (red, blue):
            Inbox(ana, tenant=team).watch(issue)
        red.delete()
        assert [watch.tenant for watch in Watch.objects.all()] == [str(blue.pk)]

    @pytest.mark.django_db(transaction=True)
    def test_subject_takes_its_choices_along_once_that_commits(self, ana, ben, issue, project):
        Inbox(ana).watch(issue)
        Inbox(ben).unwatch(issue)
        with transaction.atomic():
            type(issue).objects.filter(pk=issue.pk).delete()
            transaction.set_rollback(True)
        assert Watch.objects.count() == 2
        project.delete()
        assert Watch.objects.count() == 0

    def test_object_that_no_type_names_leaves_the_list_at_once_and_the_table_daily(self, ana, configure):
        configure(CHUNK_SIZE=3)
        inbox, projects = Inbox(ana), [new_project(f"project {number}") for number in range(14)]
        for project in projects:
            inbox.watch(project)
        for project in projects[1:12]:
            project.delete()
        Watch.objects.create(user=ana, target="removed.app:1", watching=False)
        first = inbox.watches(limit=2)
        assert names(inbox, cursor=first.next_cursor, limit=1) == [str(projects[0])]
        assert (len(names(inbox)), Watch.objects.count()) == (3, 15)
        run_jobs()
        assert (len(names(inbox)), Watch.objects.count(), Job.objects.count()) == (3, 4, 0)

    def test_watches_outlast_retention_and_clearing(self, ana, issue, time_machine):
        Inbox(ana).watch(issue, automatic=True)
        Inbox(ana).clear()
        time_machine.move_to(timezone.now() + timedelta(days=1000))
        run_jobs()
        assert Inbox(ana).is_watching(issue)


@pytest.mark.django_db(transaction=True)
class TestInTransactions:
    def test_choice_commits_or_rolls_back_with_the_host(self, ana, ben, issue):
        Inbox(ana).watch(issue)
        with transaction.atomic():
            Inbox(ana).unwatch(issue)
            transaction.set_rollback(True)
        with transaction.atomic():
            Discussed.publish(subject=issue, payload={"words": "Hello"})
            Inbox(ben).watch(issue, automatic=True)
        run_due_jobs()
        assert unread(ana, ben) == [1, 1]

    def test_racing_automatic_watch_never_overrules_an_unwatch(self, ana, ben, project):
        issues, start = [new_issue(project, f"Issue {number}") for number in range(10)], threading.Barrier(3)

        def each(choose):
            for issue in issues:
                start.wait(20)
                choose(issue)
                Inbox(ben).watch(issue, automatic=True)

        automatic = lambda issue: Inbox(ana).watch(issue, automatic=True)  # noqa: E731
        together(
            *(lambda choose=choose: each(choose) for choose in (automatic, Inbox(ana).unwatch, automatic))
        )
        assert (list(watchers(*issues)), names(Inbox(ana)), len(names(Inbox(ben)))) == ([ben], [], 10)

    @pytest.mark.postgres
    @pytest.mark.parametrize("automatic", [True, False])
    def test_opposite_orders_both_commit(self, ana, ben, issue, automatic):
        halfway = threading.Barrier(2)

        def host(*users):
            with transaction.atomic():
                for user in users:
                    Inbox(user).watch(issue, automatic=automatic)
                    halfway.wait(20)

        for name in ("Broken link", "Renamed"):  # The second time, there are rows to replace.
            issue.name = name
            together(lambda: host(ana, ben), lambda: host(ben, ana))
        assert [len(names(Inbox(user))) for user in (ana, ben)] == [1, 1]
        Inbox(ana).unwatch(issue)
        assert list(watchers(issue)) == [ben]

    @pytest.mark.postgres
    def test_choice_beside_an_open_one_that_rolls_back_stands(self, ana, issue):
        Inbox(ana).watch(issue)
        with transaction.atomic():
            Inbox(ana).unwatch(issue)
            together(lambda: Inbox(ana).unwatch(issue))
            transaction.set_rollback(True)
        assert (Inbox(ana).is_watching(issue), names(Inbox(ana)), list(watchers(issue))) == (False, [], [])

    @pytest.mark.postgres
    def test_open_deletion_locks_no_watch_and_takes_along_one_that_overlaps(self, ana, ben, issue):
        Inbox(ana).watch(issue)
        with transaction.atomic():
            type(issue).objects.filter(pk=issue.pk).delete()
            together(lambda: (Inbox(ana).unwatch(issue), Inbox(ben).watch(issue)))
        assert Watch.objects.count() == 0
