"""What each route takes. These check the form of a value, and `Inbox` checks its meaning."""

from typing import Annotated, TypedDict

from rest_framework import serializers

from notifications import conf
from notifications.api.fields import Batch, Flag, Id, Input, Moment, Name, Raw, Strict, Text
from notifications.preferences.timing import Digest, QuietHours
from notifications.types import registry

SUBJECT = "A subject's `id`, or `app.model:id` where subjects of several models share ids."


class Narrowing(Input):
    tenant = Text(help_text="Stay within this tenant's notifications and those that have no tenant.")


class OptionalNarrowing(Input):
    """For reading, where a form's blank choice may stand for all tenants."""

    tenant = serializers.CharField(required=False)


class Filters(Input):
    unread = Flag(required=False, allow_null=True, help_text="Only unread ones, or only read ones.")
    type = Batch(
        child=Name(lambda: registry.declared),
        source="types",
        required=False,
        max_length=100,
        help_text="Only these types. Repeat it for each.",
    )
    subject = serializers.CharField(required=False, help_text=SUBJECT)
    topic = serializers.CharField(required=False, help_text="Only those of this topic.")
    bundle = serializers.CharField(required=False, help_text="A `bundle_key`: lists that bundle's members.")
    archived = Flag(required=False, help_text="The archive instead of the inbox.")
    snoozed = Flag(required=False, help_text="The snoozed ones instead of the inbox.")
    bundled = Flag(required=False, help_text="List each bundle as one notification, with its `bundle_size`.")
    cursor = serializers.CharField(required=False, help_text="Opaque. It comes in a page's `next`.")
    limit = serializers.IntegerField(
        required=False,
        min_value=0,
        help_text=f"The size of a page: 25 by default, and clamped to between 1 and {conf.MAX_PAGE_SIZE}.",
    )


class Since(Input):
    since = serializers.IntegerField(min_value=0, help_text="The version that the client holds.")


class Nothing(Strict):
    pass


class Scope(Input):
    bundled = Flag(required=False, help_text="Let an id also stand for the older members of its bundle.")


class ReadBatch(Scope):
    ids = Batch(
        child=Id(), max_length=conf.MAX_IDS, help_text="Ids that this inbox doesn't hold are ignored."
    )


class Snooze(Scope):
    until = Moment(help_text="In the future, with `Z` or an offset.")


class ReadAll(Strict):
    version = serializers.IntegerField(
        required=False,
        allow_null=True,
        min_value=0,
        help_text="The version that the user was shown. What arrived after it stays unread.",
    )
    type = Batch(
        child=Name(lambda: registry.declared),
        source="types",
        required=False,
        allow_empty=False,
        max_length=100,
        help_text="Only these types.",
    )
    subject = Text(help_text=SUBJECT)


class PreferenceChoice(Strict):
    type = Name(lambda: registry.declared)
    channel = Name(conf.channel_names)
    enabled = Flag(allow_null=True, help_text="Null forgets the choice, so that the default applies again.")
    topic = serializers.CharField(
        required=False,
        allow_null=True,
        allow_blank=True,
        max_length=conf.MAX_KEY_LENGTH,
        help_text="Without one, the choice is for the whole type.",
    )


class PreferenceChoices(Input):
    preferences = Batch(child=PreferenceChoice(), max_length=conf.MAX_PREFERENCES)


class Settings(Strict):
    language = Raw(str | None, "Of push and mail, as in `de`.")
    timezone = Raw(str | None, "As in `Europe/Berlin`.")
    quiet_hours = Raw(QuietHours | None)
    digest = Raw(Digest | None)


class MuteTarget(Strict):
    """One of the four, or none for the whole tenant."""

    channel = Name(conf.channel_names, required=False)
    topic = Text()
    subject = Text(help_text="As `app.model:id`.")
    actor = Text(help_text="A user's id, or `app.model:id`.")


class NewMute(MuteTarget):
    until = Moment(required=False, allow_null=True, help_text="Without one, it lasts until it is removed.")


class MuteChoice(MuteTarget):
    id = serializers.IntegerField(
        required=False, min_value=0, help_text="The mute's id, in place of what it mutes."
    )


class MutePart(Strict):
    what = Name(lambda: ("actor", "subject", "topic"), help_text="`actor`, `subject` or `topic`.")
    until = Moment(required=False, allow_null=True, help_text="Without one, it lasts until it is removed.")


class AddressChoice(Input):
    id = serializers.IntegerField(min_value=0, help_text="The id of a gone address.")


class SubscriptionKeys(TypedDict):
    p256dh: Annotated[str, "A P-256 public key, in base64url."]
    auth: Annotated[str, "16 bytes, in base64url."]


class Subscription(Input):
    """A browser's `PushSubscription` as JSON, or an app's `platform` and `token`."""

    endpoint = Raw(str, "An https URL of a push service that the site allows.")
    keys = Raw(SubscriptionKeys)
    platform = Raw(str, "`fcm` or `apns`.")
    token = Raw(str, "The app's registration token or device token.")
    sandbox = Flag(
        required=False, allow_null=True, help_text="The token is of Apple's development environment."
    )
    name = Raw(str, "What to call the app's device in the preferences.")
    replaces = Raw(str | None, "The endpoint or token that this one renews.")


class DeviceChoice(Input):
    endpoint = serializers.CharField(required=False, help_text="A browser's endpoint.")
    token = serializers.CharField(required=False, help_text="Or an app's token.")
    id = serializers.IntegerField(required=False, min_value=0, help_text="Or the device's id.")
