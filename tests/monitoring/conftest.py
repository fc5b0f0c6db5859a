from tests.delivery.conftest import clock, mail_server, mail_to, service, smtp, subscribe  # noqa: F401
from tests.support.declaring import declare  # noqa: F401
from tests.support.pager import use  # noqa: F401
