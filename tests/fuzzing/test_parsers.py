"""Damaged workflow files and checkpoints are read or refused, and nothing else. The parsers of
crons, dates and search lines are fuzzed beside their other tests, in tests/domain.
"""

import json
import random
from collections import Counter

import pytest
import yaml

from api.cli.failures import Failure
from api.cli.files.definitions import definition_in
from domain.audit.checkpoints import Signer, VerifierKey, opened
from domain.audit.findings import Unverified

WORKFLOW = """\
workflow: sales
schedule: {cycle: day, at: "02:00", timezone: Asia/Shanghai}
params: {day: "${yyyy-MM-dd-1d}"}
tasks:
  extract: &base
    type: shell
    code: |
      echo "rows=42" >> "$FLOWLEDGER_OUTPUT"
    retry_delay: 30s
  load:
    <<: *base
    after: [{task: extract, window: {unit: day, from: -1, to: 0}}]
    inputs: {rows: extract.rows}
  report: {type: python, file: report.py, after: [load]}
"""
PIECES = [
    *"{}[]:,-?&*!|>'\"#%@`\\+=—  \t\r\n\n\0\x85\u2028\ufeff٣😀",
    *("&a ", "*a", "*base", "<<: ", "!!binary ", "---\n", "...\n", "%YAML 1.1\n", "? ", ": ", "~"),
    *("\\ud800", "\\u0000", "\\x", "\\U99999999", "9" * 5000, "[" * 2000, "null", "NaN", "1e999"),
]


def damaged(text, chance):
    for _ in range(chance.randint(1, 3)):
        at, other = chance.randrange(len(text) + 1), chance.randrange(len(text) + 1)
        piece = chance.choice(["", chance.choice(PIECES), chance.choice(PIECES), text[other:][:20]])
        text = text[:at] + piece + text[at + chance.choice([0, 0, 1, 8]) :]
    return text


@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_a_damaged_workflow_file_is_applied_or_refused_with_its_name(api, tmp_path, suffix):
    whole = WORKFLOW if suffix == "yaml" else json.dumps(yaml.safe_load(WORKFLOW), indent=1)
    file, chance, outcomes = tmp_path / f"sales.{suffix}", random.Random(1), Counter()
    (tmp_path / "report.py").write_text("print(1)")
    for _ in range(1000):
        file.write_bytes(damaged(whole, chance).encode())
        try:
            with definition_in(file) as document:
                body = json.dumps(document).encode()
        except Failure as failure:
            assert file.name in str(failure)
            outcomes["unread"] += 1
        else:
            outcomes[api.send("POST", "apply", body, dry_run=True, submit=True).status_code] += 1
    assert set(outcomes) == {"unread", 200, 422}, outcomes


def test_a_damaged_checkpoint_or_key_never_passes_for_something_else():
    signer, chance, outcomes = Signer("flowledger/abc", bytes(32)), random.Random(1), Counter()
    note, key = signer.sign(7, bytes(range(32))), str(signer.key)
    signed = opened(note, [signer.key])
    for _ in range(4000):
        texts = chance.choice([(damaged(note, chance), key), (note, damaged(key, chance))])
        try:
            assert opened(texts[0], [VerifierKey.parse(texts[1])]) == signed
            outcomes["the same"] += 1
        except Unverified:
            outcomes["refused"] += 1
    assert outcomes["refused"] > 3000
    assert outcomes["the same"]
