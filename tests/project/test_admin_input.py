"""Tampered values in the admin pages of the site's models and of django-q."""

import pytest
from django.db import OperationalError, transaction

from social.admin import FollowAdmin
from tests.support.factories import UserFactory

HUGE = "9" * 30


@pytest.fixture
def staff(db, client):
    client.force_login(UserFactory(is_staff=True, is_superuser=True))
    return client


def test_tampered_value_is_never_a_server_error(staff):
    for send, path, values in [
        (staff.get, "django_q/success/%00/change/", {}),
        (staff.get, "django_q/schedule/", {"id__in": HUGE}),
        (staff.get, "social/follow/", {"state__exact": "\0"}),
        (staff.get, "social/follow/", {"created_at__year": HUGE}),
        (staff.get, "accounts/user/", {"username__regex": "("}),
        (staff.get, "social/activity/add/", {"owner": "abc"}),
        (staff.post, "social/activity/add/", {"owner": HUGE}),
        (staff.post, "sensors/domain/", {"action": "delete_selected", "_selected_action": "abc"}),
    ]:
        with transaction.atomic():  # PostgreSQL would otherwise refuse the rest of the test.
            assert send(f"/admin/{path}", values).status_code in (200, 302, 400), (path, values)
            transaction.set_rollback(True)


def test_fault_of_the_database_is_not_blamed_on_the_request(staff, monkeypatch):
    def fail(self, request):
        raise OperationalError("database is locked")

    monkeypatch.setattr(FollowAdmin, "get_queryset", fail)
    with pytest.raises(OperationalError):
        staff.get("/admin/social/follow/")
