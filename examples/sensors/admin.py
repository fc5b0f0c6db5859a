from django.contrib import admin

from examples.sensors.models import Building, Domain, Room


class RoomInline(admin.TabularInline):
    model = Room


admin.site.register(Building, list_display=["name", "code"], inlines=[RoomInline])
admin.site.register(Domain, list_display=["name", "is_sample"], autocomplete_fields=["members"])
