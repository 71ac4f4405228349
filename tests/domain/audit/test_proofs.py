from hypothesis import given, settings
from hypothesis import strategies as st

from domain.audit.merkle import Frontier, fold_hashes, leaf_hash, subtrees
from domain.audit.proofs import consistency_spans, inclusion_spans, is_consistent, is_included
from tests.support import rfc6962


def roots_of(spans, stored):
    return [
        fold_hashes([each.hash_in(stored[each.last_position - 1]) for each in subtrees(*span)])
        for span in spans
    ]


def spoiled(proof):
    yield [*proof, bytes(32)]
    for n, each in enumerate(proof):
        yield proof[:n] + proof[n + 1 :]
        yield [*proof[:n], bytes([each[0] ^ 1]) + each[1:], *proof[n + 1 :]]


@settings(max_examples=40)
@given(st.integers(1, 70), st.binary(max_size=4))
def test_the_tree_and_every_proof_agree_with_the_rfc(size, salt):
    entries, tree = [salt * n + b"%d" % n for n in range(size)], Frontier()
    stored = [tree.append(entry) for entry in entries]
    root = rfc6962.root(entries)
    assert tree.root() == root

    for n in range(1, size + 1):
        path, leaf = roots_of(inclusion_spans(n, size), stored), leaf_hash(entries[n - 1])
        assert path == rfc6962.path(n - 1, entries)
        assert is_included(leaf, n, size, root, path)
        assert not is_included(leaf, n + 1, size, root, path)
        assert not is_included(leaf_hash(b"other"), n, size, root, path)
        assert not any(is_included(leaf, n, size, root, bad) for bad in spoiled(path))

        proof, old = roots_of(consistency_spans(n, size), stored), rfc6962.root(entries[:n])
        assert proof == rfc6962.proof(n, entries)
        assert is_consistent(n, old, size, root, proof)
        assert not is_consistent(n, bytes(32), size, root, proof)
        assert not is_consistent(n, old, size, bytes(32), proof)
        assert not any(is_consistent(n, old, size, root, bad) for bad in spoiled(proof))


def test_the_empty_tree_begins_every_tree():
    assert Frontier().root() == rfc6962.root([])
    assert is_consistent(0, rfc6962.root([]), 1, leaf_hash(b""), [])
    assert not is_consistent(0, bytes(32), 1, leaf_hash(b""), [])
