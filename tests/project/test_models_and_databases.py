import shutil
from pathlib import Path

from tests.support.odd_host import OddHost

MODELS = """
    removed = models.BooleanField(default=False)
    rank = models.IntegerField(default=0)
    objects = Present()

class Place(models.Model):
    name = models.TextField()
    watchers = models.ManyToManyField(Person)

    def __str__(self):
        return self.name

class Cafe(Place):
    pass

class Favourite(Place):
    class Meta:
        proxy = True

class Kiosk(Place):
    number = models.IntegerField(primary_key=True)
    place = models.OneToOneField(Place, models.CASCADE, parent_link=True)

class Tag(models.Model):
    slug = models.TextField(primary_key=True)
    rank = models.IntegerField(default=0)

class Seat(models.Model):
    pk = models.CompositePrimaryKey("row", "number")
    row = models.TextField()
    number = models.IntegerField()
"""
MANAGER = """
class Present(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(removed=False)

class Person("""
SETTINGS = """
DATABASES |= {name: {"ENGINE": "django.db.backends.sqlite3", "NAME": name} for name in ("archive", "replica")}
NOTIFICATIONS = {"SITE_URL": "https://host.test"}
"""
SCRIPT = """
from django.test.runner import DiscoverRunner
runner = DiscoverRunner(verbosity=0, interactive=False)
assert not runner.run_tests(["databases_suite"])
print(runner.build_suite(["databases_suite"]).countTestCases())
"""


def test_host_with_several_databases_inheritance_and_soft_deletion(tmp_path, servers):
    host, models, settings = (
        OddHost(tmp_path, servers),
        tmp_path / "people/models.py",
        tmp_path / "settings.py",
    )
    models.write_text(models.read_text().replace("\nclass Person(", MANAGER) + MODELS)
    settings.write_text(settings.read_text() + SETTINGS)
    shutil.copy(Path(__file__).with_name("databases_suite.py"), tmp_path)
    assert host.run(SCRIPT) == 20


CHILD_USER = """
from notifications import Inbox
from notifications.models import Watch
from people.models import Party
ana, ben, cem = (Person.objects.create(email=f"{name}@host.test") for name in "abc")
Inbox(ana).watch(ben)
Inbox(ana).watch(Party.objects.get(pk=cem.pk))
Inbox(ben).watch(ana)
found = [Inbox(ana).is_watching(Party.objects.get(pk=ben.pk)), Inbox(ana).is_watching(cem)]
ben.delete()
found.append(Watch.objects.count())
Party.objects.filter(pk=cem.pk).delete()
print(json.dumps([*found, Watch.objects.count()]))
"""


def test_watches_go_with_a_user_whose_model_is_a_multi_table_child(tmp_path, servers):
    host, models = OddHost(tmp_path, servers), tmp_path / "people/models.py"
    text = models.read_text().replace("Person(AbstractBaseUser)", "Party(models.Model)")
    models.write_text(text.replace("    email =", "class Person(Party, AbstractBaseUser):\n    email ="))
    assert host.run(CHILD_USER) == [True, True, 1, 0]
