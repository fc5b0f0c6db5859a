"""A discussion: a permission stands for an issue, and its content type for the project that it is in."""

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group, Permission
from django.contrib.contenttypes.models import ContentType

from notifications import ON, NotificationType, Refused


class Discussed(NotificationType):
    """A reply becomes a group, named as in "ana: Hello", so that it commits or rolls back as a host's row does."""

    name = "discussed"
    text = "{actor} commented on {subject}"
    body = "{words}"
    thread_title = "{subject}"
    subject_model = Permission
    channels = {"inbox": ON, "email": ON}

    def audience(self, event):
        return get_user_model().objects.exclude(last_name="Outsider")

    def watched(self, event):
        return [event.subject, event.subject.content_type]

    def display_name(self, obj):
        return obj.name if isinstance(obj, Permission) else super().display_name(obj)

    def reply(self, text, user, notification):
        if "forbidden" in text:
            raise Refused("That word is not allowed here.")
        Group.objects.create(name=f"{user.username}: {text}"[:150])


def new_project(name="website"):
    return ContentType.objects.create(app_label="tracker", model=name)


def new_issue(project, name="Broken link"):
    return Permission.objects.create(content_type=project, codename=name, name=name)


def replies():
    return list(Group.objects.filter(name__contains=": ").order_by("pk").values_list("name", flat=True))
