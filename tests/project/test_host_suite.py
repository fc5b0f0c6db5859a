import shutil
from pathlib import Path

import pytest

from tests.support.odd_host import OddHost

UUID_KEY = "UUIDField(primary_key=True, default=uuid.uuid4)"
SCRIPT = """
from django.conf import settings
from django.test.runner import DiscoverRunner
settings.NOTIFICATIONS = {"SITE_URL": "https://host.test"}
runner = DiscoverRunner(verbosity=0, interactive=False)
assert not runner.run_tests(["host_suite"])
print(runner.build_suite(["host_suite"]).countTestCases())
"""


@pytest.mark.parametrize(
    "key", [UUID_KEY, "CharField(primary_key=True, max_length=20)"], ids=["uuid", "text"]
)
def test_hosts_own_tests_pass_with_any_user_key(key, tmp_path, servers):
    host, models = OddHost(tmp_path, servers), tmp_path / "people/models.py"
    models.write_text(models.read_text().replace(UUID_KEY, key))
    shutil.copy(Path(__file__).with_name("host_suite.py"), tmp_path)
    assert host.run(SCRIPT) == 8
