import pytest

from tests.support.kafka import new_cluster


@pytest.fixture
def cluster(cleanup):
    return cleanup.enter_context(new_cluster())


@pytest.fixture
def start_with_kafka(cluster, start_server):
    return lambda **options: start_server(**cluster.settings | options)
