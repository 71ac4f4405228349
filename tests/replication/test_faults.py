import pytest

from tests.replication.faults import FAULTS, fault_run
from tests.support.sources import mariadb_program


@pytest.mark.skipif(not mariadb_program(), reason="MariaDB is not installed")
@pytest.mark.parametrize(("source", "target"), [("postgresql", "mysql"), ("mysql", "postgresql")])
def test_no_kill_loses_repeats_or_splits_a_transaction(tmp_path, source, target):
    outcome = fault_run(tmp_path, 1, len(FAULTS), source, target)
    assert outcome.violations == []
    assert set(outcome.struck) == set(FAULTS) and outcome.transactions and outcome.reads
