from django import template
from django.utils.module_loading import import_string

register = template.Library()


@register.simple_tag(takes_context=True)
def notification_bell(context: template.Context) -> str:
    return import_string("notifications.live.bell.notification_bell")(context)
