"""The Celery app of a host, as Celery's own guide to Django has it. The broker is CELERY_BROKER_URL."""

from celery import Celery

app = Celery("host")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.conf.beat_schedule = {"notifications": {"task": "notifications.sweep", "schedule": 0.5}}
