from django import template

from notifications.live.bell import notification_bell
from notifications.pages.push import push_toggle

register = template.Library()
register.simple_tag(notification_bell, takes_context=True)
register.inclusion_tag("notifications/push_toggle.html", takes_context=True)(push_toggle)
