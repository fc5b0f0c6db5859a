from django.contrib import admin

from examples.challenges.models import Challenge

admin.site.register(
    Challenge,
    list_display=["__str__", "trader", "state", "profit"],
    list_filter=["state"],
    autocomplete_fields=["trader"],
)
