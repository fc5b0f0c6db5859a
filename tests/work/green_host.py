"""A host with async code of its own, for Celery (`app`) and gunicorn (`application`) to patch and run."""

import asyncio
import os

from django.core.wsgi import get_wsgi_application

from tests.support.celery_app import app

application = get_wsgi_application()

from django.contrib.auth.models import Group  # noqa: E402
from django.dispatch import receiver  # noqa: E402

from notifications import Address  # noqa: E402
from notifications.delivery import Webhook  # noqa: E402
from notifications.signals import notifications_created  # noqa: E402
from tests.support.types.delivery import Paged  # noqa: E402


class Hook(Webhook):
    private_hosts = [os.environ.get("WEBHOOK_HOST")]

    def secrets(self, address):
        return [os.environ["WEBHOOK_SECRET"]]


@receiver(notifications_created)
async def wait_for_the_test(**kwargs):
    """Keep a loop running until the test lets go. Groups stand for the messages between the two."""
    await Group.objects.aget_or_create(name="receiver waits")
    while not await Group.objects.filter(name="receiver may end").aexists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    await Group.objects.aget_or_create(name="receiver ended")


@app.task(name="add_group")
def add_group(name):
    Group.objects.create(name=name)


@app.task(name="post")
def post(url):
    Paged.send(Address("hook", url), payload={"words": "Hello"})
