import pytest
from django.contrib.auth.models import Permission

from tests.support.declaring import declare  # noqa: F401
from tests.support.replying import REPLY_TO, notify
from tests.support.types.conversations import Discussed


@pytest.fixture(autouse=True)
def _replies_by_mail(configure, declare):  # noqa: F811
    """With `declare`, so that the type of the notices is declared for one test only."""
    configure(REPLY_TO=REPLY_TO)


@pytest.fixture
def issue(db):
    # A new permission would outlast a transactional test.
    return Permission.objects.get(codename="view_group")


@pytest.fixture
def sent(ana, ben, issue):
    """The mail that tells Ana of Ben's comment."""
    return notify(ana, ben, issue)


@pytest.fixture
def texts(monkeypatch):
    """What `reply` is given, in full."""
    given = []
    monkeypatch.setattr(Discussed, "reply", lambda self, text, user, notification: given.append(text))
    return given
