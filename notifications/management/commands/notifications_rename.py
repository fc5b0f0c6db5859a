from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from notifications import conf
from notifications.inbox import wordings
from notifications.preferences import choices
from notifications.types import registry


class Command(BaseCommand):
    help = "Move the preferences, wordings and notifications of a renamed type to its new name."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("old", help="the name that the code no longer declares")
        parser.add_argument("new", nargs="?", help="the name that it declares now")
        parser.add_argument("--channel", action="store_true", help="the names are those of a channel")
        parser.add_argument(
            "--forget", action="store_true", help="delete its preferences and wordings instead"
        )

    def handle(
        self, *args: Any, old: str, new: str | None, channel: bool, forget: bool, **options: Any
    ) -> None:
        field, known = ("channel", conf.channel_names()) if channel else ("type", list(registry.declared))
        if bool(new) == forget:
            raise CommandError("Give either the new name or --forget.")
        if old in known:
            raise CommandError(f"The {field} {old!r} is still declared. Change the code first.")
        if not new:
            self.stdout.write(f"Preferences deleted: {choices.forget_choices(field, old)}.")
            if not channel:
                self.stdout.write(f"Wordings deleted: {wordings.forget('type', [old])}.")
            return
        if new not in known:
            raise CommandError(f"No {field} is named {new!r}. Declared: {', '.join(sorted(known))}.")
        self.stdout.write(f"Preferences moved: {choices.rename_choices(field, old, new)}.")
        if not channel:
            self.stdout.write(f"Wordings moved: {wordings.rename(old, new)}.")
            self.stdout.write(f"Events moved: {choices.rename_events(old, new)}.")
