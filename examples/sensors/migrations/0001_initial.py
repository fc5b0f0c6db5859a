import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Domain",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.SlugField(unique=True)),
                (
                    "is_sample",
                    models.BooleanField(
                        default=False,
                        help_text="Anyone may join it and raise its alerts from the example page.",
                    ),
                ),
                (
                    "members",
                    models.ManyToManyField(blank=True, related_name="domains", to=settings.AUTH_USER_MODEL),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Building",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("code", models.SlugField(help_text="What sensors send as buildingId.", unique=True)),
                ("name", models.CharField(max_length=100)),
                ("domains", models.ManyToManyField(related_name="buildings", to="sensors.domain")),
            ],
        ),
        migrations.CreateModel(
            name="Room",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("code", models.SlugField(help_text="What sensors send as roomId.")),
                (
                    "building",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rooms",
                        to="sensors.building",
                    ),
                ),
            ],
            options={
                "permissions": (("report_temperature", "Can report temperatures"),),
                "constraints": [
                    models.UniqueConstraint(fields=("building", "code"), name="room_code_unique")
                ],
            },
        ),
    ]
