import shutil

import pytest

from tests.support.redis import Redis
from tests.support.servers import WorkerProcess


@pytest.fixture
def redis(tmp_path, cleanup):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    return cleanup.enter_context(Redis(tmp_path))


@pytest.fixture
def start_worker(redis, tmp_path, cleanup):
    return lambda url, *options: cleanup.enter_context(
        WorkerProcess(tmp_path, redis.url, url, options)
    )
