import pytest

from tests.support.inboxes import MailServer, Webhook
from tests.support.servers import ServerThread


@pytest.fixture(scope="package")
def alerting_server(databases, tmp_path_factory):
    options = {"data_dir": tmp_path_factory.mktemp("alerting"), "database_url": databases()}
    with ServerThread(alert_interval_seconds=0, **options) as server:
        yield server


@pytest.fixture
def api(alerting_server):
    return alerting_server.admin.new_project()


@pytest.fixture
def mail(cleanup):
    return cleanup.enter_context(MailServer())


@pytest.fixture
def hook(cleanup):
    return cleanup.enter_context(Webhook())


@pytest.fixture
def add_channel():
    def add(api, name, url, **settings):
        body = {"url": url, "projects": [api.project], **settings}
        return api.put(f"/alert-channels/{api.project}-{name}", body)["name"]

    return add
