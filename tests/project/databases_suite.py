"""The tests of a host with three databases. test_models_and_databases.py runs them in such a project."""
# ruff: noqa: PT009, PT027 - it runs without pytest.

from datetime import timedelta

import time_machine
from django.core import mail
from django.db import transaction
from django.test import TransactionTestCase, override_settings
from django.utils import timezone
from people.models import Cafe, Favourite, Kiosk, Person, Place, Seat, Tag

from notifications import ON, Inbox, InvalidInput, NotificationType, retract, watchers
from notifications.models import Watch
from notifications.testing import run_jobs

asked_about = []


class Opened(NotificationType):
    name = "opened"
    text = "{subject} has opened"
    bundle_text = "{subject} has opened {others} more times"
    subject_model = Place
    channels = {"inbox": ON, "email": ON}

    def audience(self, event):
        asked_about.append(event.subject)
        return event.subject.watchers.all()


class Starred(Opened):
    name = "starred"
    subject_model = Favourite


class Reviewed(Opened):
    name = "reviewed"

    def watched(self, event):
        return [event.subject, *Tag.objects.all()]


class LaggingReplica:
    """Nothing ever reaches the replica."""

    def db_for_read(self, model, **hints):
        return "replica"

    def db_for_write(self, model, **hints):
        return "default"

    def allow_relation(self, *objects, **hints):
        return True


class Base(TransactionTestCase):
    databases = "__all__"

    def setUp(self):
        self.ana, self.ben = (Person.objects.create(email=f"{name}@host.test", name=name) for name in "AB")
        self.inbox, self.place = Inbox(self.ana), Place.objects.create(name="Live")
        asked_about.clear()

    def texts(self):
        return [item.text for item in self.inbox.page().items]

    def run_later(self):
        with time_machine.travel(timezone.now() + timedelta(minutes=11)):
            run_jobs()


class SecondDatabase(Base):
    def setUp(self):
        super().setUp()
        self.archived = Place.objects.using("archive").create(pk=self.place.pk, name="Archived")

    def test_user_with_the_same_key_is_someone_else(self):
        twin = Person.objects.using("archive").create(pk=self.ana.pk, email="twin@host.test")
        Opened.send([self.ana, self.ben], actor=self.ana, subject=self.place)
        self.inbox.set_preference(Opened, "email", enabled=False)
        with self.assertRaisesRegex(InvalidInput, "database 'archive'"):
            Opened.send(twin, subject=self.place)
        twin.delete()
        self.run_later()
        self.assertEqual(
            (len(self.inbox.preferences(chosen=True)), self.inbox.unread_count, Inbox(self.ben).unread_count),
            (1, 1, 1),
        )

    def test_subjects_with_the_same_key_are_apart(self):
        for place in (self.place, self.archived):
            Opened.send(self.ana, subject=place)
        retract(subject=self.place)
        self.assertEqual(self.texts(), ["Archived has opened"])
        Opened.send(self.ana, subject=self.place)
        self.archived.delete()
        self.assertEqual(self.texts(), ["Live has opened"])

    def test_audience_gets_the_subject_of_its_own_database(self):
        Opened.publish(subject=self.archived)
        run_jobs()
        self.assertEqual([place.name for place in asked_about], ["Archived"])

    def test_calls_follow_that_databases_transaction(self):
        with transaction.atomic(using="archive"):
            Opened.send(self.ana, subject=self.archived)
            self.assertEqual(self.texts(), [])
        with transaction.atomic(using="archive"):
            Opened.send(self.ana, subject=self.archived)
            retract(subject=self.archived)
            Place.objects.using("archive").all().delete()
            transaction.set_rollback(True, using="archive")
        with transaction.atomic():
            with transaction.atomic(using="archive"):
                Opened.send(self.ana, subject=self.archived)
            transaction.set_rollback(True)
        self.assertEqual(self.texts(), ["Archived has opened"])


@override_settings(DATABASE_ROUTERS=[LaggingReplica()])
class Replica(Base):
    def test_publish_reaches_a_watcher_of_the_same_transaction(self):
        with transaction.atomic():
            self.place.watchers.add(self.ana)
            Opened.publish(actor=self.ben, subject=self.place)
        run_jobs()
        self.run_later()
        self.assertEqual(
            (self.texts(), [one.to for one in mail.outbox]), (["Live has opened"], [[self.ana.email]])
        )

    def test_queryset_is_read_where_it_was_written_unless_it_names_a_database(self):
        self.assertEqual(Opened.send(Person.objects.all(), subject=self.place).created, 2)
        self.assertEqual(Opened.send(Person.objects.using("replica"), subject=self.place).created, 0)
        retract(subject=self.place, to=Person.objects.filter(pk=self.ana.pk))
        self.assertEqual((self.inbox.unread_count, Inbox(self.ben).unread_count), (0, 1))

    def test_instances_from_the_replica_stand_for_the_primarys(self):
        self.ana.save(using="replica")
        self.place.save(using="replica")
        ana, place = Person.objects.get(), Place.objects.get()
        Opened.send(ana, subject=place)
        self.assertEqual(self.texts(), ["Live has opened"])
        place.delete()
        self.assertEqual(self.texts(), [])

    def test_pages_and_unsubscribing_need_nothing_from_it(self):
        Opened.send(self.ana, actor=self.ben, subject=self.place)
        self.run_later()
        link = mail.outbox[0].extra_headers["List-Unsubscribe"].strip("<>")
        self.assertEqual(self.client.post(link).status_code, 200)
        [item] = self.inbox.page().items
        self.assertEqual([one.status for one in self.inbox.explain(item.id)], ["sent", "sent"])
        self.ben.delete()
        self.assertEqual(self.texts(), [])


class Inheritance(Base):
    def test_any_class_retracts_the_row(self):
        for child in (Cafe.objects.create(name="Cafe"), Kiosk.objects.create(name="Kiosk", number=900)):
            parent = Place.objects.get(name=child.name)
            for sent, retracted in (
                (child, parent),
                (parent, child),
                (child, Favourite.objects.get(pk=parent.pk)),
            ):
                Opened.send(self.ana, subject=sent)
                self.assertEqual(len(self.texts()), 1)
                retract(subject=retracted)
                self.assertEqual(self.texts(), [], (sent, retracted))

    def test_any_class_is_the_same_content_and_bundle(self):
        cafe = Cafe.objects.create(name="Cafe")
        Opened.send(self.ana, subject=cafe, key="k")
        self.assertEqual(Opened.send(self.ana, subject=cafe.place_ptr, key="k").skipped, 1)
        Opened.send(self.ana, subject=cafe.place_ptr)
        self.assertEqual([item.bundle_size for item in self.inbox.page(bundled=True).items], [2])

    def test_deleting_any_class_retracts_it(self):
        for deleted in (Cafe, Place, Favourite):
            cafe = Cafe.objects.create(name="Cafe")
            for subject in (cafe, cafe.place_ptr):
                Opened.send(self.ana, subject=subject)
            deleted.objects.get(pk=cafe.pk).delete()
            self.assertEqual(self.texts(), [], deleted)

    def test_parent_that_is_kept_keeps_its_notifications(self):
        cafe = Cafe.objects.create(name="Cafe")
        Opened.send(self.ana, subject=cafe.place_ptr)
        cafe.delete(keep_parents=True)
        self.assertEqual(self.texts(), ["Cafe has opened"])

    def test_audience_gets_the_declared_class(self):
        Starred.publish(subject=Favourite.objects.get())
        Starred.publish(subject=Cafe.objects.create(name="Cafe"))
        run_jobs()
        self.assertEqual([type(place) for place in asked_about], [Favourite, Favourite])


class Watching(Base):
    def reached(self, place):
        Reviewed.publish(subject=place)
        run_jobs()
        return [user.name for user in (self.ana, self.ben) if Inbox(user).mark_all_read()]

    def test_any_class_with_the_same_key_is_the_same_object(self):
        cafe = Cafe.objects.create(name="Cafe")
        cafe.watchers.set([self.ana, self.ben])
        self.inbox.watch(cafe)
        Inbox(self.ben).watch(Favourite.objects.get(pk=cafe.pk))
        self.assertEqual(self.reached(cafe.place_ptr), ["A", "B"])
        self.inbox.unwatch(cafe.place_ptr)
        self.assertEqual(self.reached(cafe), ["B"])
        Cafe.objects.get().delete(keep_parents=True)
        self.assertEqual(Watch.objects.count(), 2)
        Favourite.objects.get(pk=cafe.pk).delete()
        self.assertEqual(Watch.objects.count(), 0)

    def test_text_uuid_and_composite_keys(self):
        things = [Tag.objects.create(slug="a:b é"), Seat.objects.create(row="A:", number=7), self.ben]
        for thing in (Tag(slug="a:b é"), Seat(row="A:", number="7"), Person(pk=self.ben.pk.hex.upper())):
            self.inbox.watch(thing)
        run_jobs()
        self.assertEqual([list(watchers(thing)) for thing in things], [[self.ana]] * 3)
        self.assertEqual(len(self.inbox.watches().items), 3)
        with self.assertRaisesRegex(InvalidInput, "Seat that is not saved"):
            self.inbox.watch(Seat(row="B"))
        for thing in things:
            thing.delete()
        self.assertEqual(self.inbox.watches().items, [])
        run_jobs()
        self.assertEqual(Watch.objects.count(), 0)

    @override_settings(NOTIFICATIONS={"CHUNK_SIZE": 1})
    def test_more_users_with_uuids_and_a_rank_than_one_step_lists(self):
        tag = Tag.objects.create(slug="all", rank=5)
        people = Person.objects.bulk_create(Person(email=f"{n}@host.test", rank=n) for n in range(23))
        self.place.watchers.set(people)
        for person in people:
            Inbox(person).watch(tag)
        Inbox(people[1]).unwatch(self.place)
        Reviewed.publish(subject=self.place, actor=people[0])
        run_jobs()
        self.assertEqual([Inbox(person).unread_count for person in people], [0, 0] + [1] * 21)
        self.assertEqual(
            [one.rank for one in watchers(self.place, tag).filter(rank__lt=3).order_by("rank")], [0, 2]
        )

    def test_object_of_another_database_is_apart_and_goes_with_its_commit(self):
        archived = Place.objects.using("archive").create(pk=self.place.pk, name="Archived")
        self.inbox.watch(archived)
        self.assertEqual([self.inbox.is_watching(one) for one in (archived, self.place)], [True, False])
        with transaction.atomic(using="archive"):
            Place.objects.using("archive").delete()
            transaction.set_rollback(True, using="archive")
        self.place.delete()
        self.assertEqual([watch.name for watch in self.inbox.watches().items], ["Archived"])
        archived.delete()
        self.assertEqual(Watch.objects.count(), 0)

    def test_audience_of_another_database_is_read_there(self):
        archived = Place.objects.using("archive").create(pk=self.place.pk, name="Archived")
        archived.watchers.add(Person.objects.using("archive").create(pk=self.ben.pk))
        self.place.watchers.add(self.ana)
        for user in (self.ana, self.ben):
            Inbox(user).watch(archived)
        self.assertEqual(self.reached(archived), ["B"])

    def test_nothing_is_read_from_a_replica(self):
        self.place.watchers.add(self.ana)
        with override_settings(DATABASE_ROUTERS=[LaggingReplica()]):
            self.inbox.watch(self.place)
            self.assertEqual(self.reached(self.place), ["A"])
            self.assertEqual((list(watchers(self.place)), len(self.inbox.watches().items)), ([self.ana], 1))


class SoftDeletion(Base):
    def test_user_whom_the_default_manager_hides_is_inactive(self):
        Opened.send([self.ana, self.ben], subject=self.place)
        Person.objects.filter(pk=self.ana.pk).update(removed=True)
        self.assertEqual(Opened.send(self.ana, subject=self.place).skipped, 1)
        self.run_later()
        self.assertEqual([one.to for one in mail.outbox], [[self.ben.email]])
