from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from django.db import connections

from notifications import Inbox
from notifications.delivery import devices
from notifications.models import Device
from notifications.tasks import Worker
from tests.support.factories import UserFactory
from tests.support.types.delivery import Receipt

pytestmark = pytest.mark.django_db(transaction=True)


def at_once(*calls):
    def run(call):
        try:
            call()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(calls)) as threads:
        list(threads.map(run, calls))


def test_users_who_register_one_endpoint_at_once_leave_one_device(service):
    subscription, keys = service.subscribe().json, [Inbox(user).key for user in UserFactory.create_batch(3)]
    for _ in range(3):
        at_once(*(lambda key=key: devices.register(key, subscription) for key in keys * 2))
        assert Device.objects.count() == 1


def test_retracting_and_restoring_under_two_workers_mails_everyone_once(mailoutbox):
    people, over = UserFactory.create_batch(15), Event()

    def change_of_mind():
        try:
            for person in people:
                Receipt.send(person, payload={"words": "Hello"}, key="k")
                Receipt.retract(key="k", to=person)
                Receipt.send(person, payload={"words": "Hello"}, key="k")
        finally:
            over.set()

    def work():
        while not over.wait(0.01):
            Worker().run_task()

    at_once(change_of_mind, work, work)
    Worker().run_task()
    assert sorted(mail.to[0] for mail in mailoutbox) == sorted(person.email for person in people)
