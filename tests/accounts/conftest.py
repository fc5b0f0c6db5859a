import pytest
from django_q.models import OrmQ


@pytest.fixture
def sent_mail(db, mailoutbox):
    """`sent_mail()` does the queued account jobs as a worker would, and returns all mail so far."""

    def run():
        for queued in OrmQ.objects.order_by("pk"):
            if queued.func().startswith("accounts."):
                queued.task["func"](*queued.task["args"])
                queued.delete()
        return mailoutbox

    return run
