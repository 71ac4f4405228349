import pytest

from tests.replication.faults import FAULTS, fault_run


@pytest.mark.slow
def test_no_kill_loses_repeats_or_splits_a_transaction(tmp_path):
    outcome = fault_run(tmp_path, 1, len(FAULTS))
    assert outcome.violations == []
    assert set(outcome.struck) == set(FAULTS) and outcome.transactions and outcome.reads
