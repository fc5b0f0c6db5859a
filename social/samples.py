"""What `manage.py load_samples` makes. It goes through the flows, so the inboxes fill too."""

from django.conf import settings
from django.utils.crypto import salted_hmac

from accounts.api import SAMPLE_PASSWORD
from accounts.flows import sign_up
from accounts.models import User
from social import activities, comments, follows

ACCOUNTS = {
    "sample-ana": {"first_name": "Ana", "bio": "A sample public account, with a full inbox."},
    "sample-ben": {"first_name": "Ben", "bio": "A sample public account that follows Ana."},
    "sample-cleo": {
        "first_name": "Cleo",
        "bio": "A sample private account, with a request waiting.",
        "is_private": True,
    },
    "sample-dev": {"first_name": "Dev", "bio": "A sample public account that is new here."},
}


def password() -> str:
    """A site that strangers can reach must not have accounts with a published password."""
    return (
        SAMPLE_PASSWORD
        if settings.DEBUG
        else salted_hmac("samples", "password", algorithm="sha256").hexdigest()[:16]
    )


def load() -> None:
    if User.objects.filter(username__in=ACCOUNTS).exists():
        return
    ana, ben, cleo, dev = (
        sign_up(username=username, password=password(), last_name="Sample", **profile)  # type: ignore[arg-type]
        for username, profile in ACCOUNTS.items()
    )
    if settings.DEBUG:  # Mail is printed then. A real server would bounce these addresses.
        for user in (ana, ben, cleo):
            User.objects.filter(pk=user.pk).update(email=f"{user.username}@example.com")
    for follower, followed in [(ben, ana), (cleo, ana), (ana, ben), (dev, cleo)]:
        follows.follow(follower, followed)
    follows.approve(cleo, follows.follow(ana, cleo).pk)

    for owner, visibility, title, body in [
        (ana, "private", "Notes for next week", "A sample that only Ana sees."),
        (ben, "followers", "Sourdough, third try", "A sample for followers. It notifies nobody."),
        (ana, "public", "Climbed the bell tower", "A public sample: 214 steps and a clear view."),
        (cleo, "public", "Sketching by the harbour", "A sample that Cleo's followers alone see."),
        (ben, "public", "Morning run along the river", "A public sample: 8 km before breakfast."),
    ]:
        activities.create(owner, title=title, body=body, visibility=visibility)

    tower = ana.activities.get(visibility="public")
    for author, text in [
        (dev, "A sample comment: is the tower open on Sundays?"),
        (ana, "A sample answer: yes, from ten. Bring good shoes."),
        (dev, "A sample mention: thank you, @sample-ana! I will go this week."),
    ]:
        comments.add(author, tower.pk, text)
