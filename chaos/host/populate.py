"""Makes the tables, users, tokens, devices and watches. Takes the path of a JSON file that describes them."""

import json
import sys
from pathlib import Path

import django
from django.core.management import call_command


def main() -> None:
    from django.contrib.auth.models import User
    from django.db import transaction
    from rest_framework.authtoken.models import Token

    from chaos.host.models import Team, Thing
    from notifications.delivery import devices
    from notifications.models import Watch
    from notifications.preferences.watches import target_of

    wanted = json.loads(Path(sys.argv[1]).read_text())
    call_command("migrate", run_syncdb=True, verbosity=0)
    with transaction.atomic():
        User.objects.bulk_create(
            User(pk=pk, username=f"user{pk}", email=f"{pk}@example.com")
            for pk in range(1, wanted["users"] + 1)
        )
        Token.objects.bulk_create(Token(key=f"token{pk}", user_id=pk) for pk in wanted["signed_in"])
        Team.objects.bulk_create(Team(*fields) for fields in wanted["teams"])
        for pk, subscription in wanted["devices"]:
            devices.register(pk, subscription)
        for name, users in wanted["watchers"].items():
            target = target_of(Thing.objects.create(name=name))
            Watch.objects.bulk_create(Watch(user_id=pk, target=target, watching=True) for pk in users)


if __name__ == "__main__":
    django.setup()
    main()
