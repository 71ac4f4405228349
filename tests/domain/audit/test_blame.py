from hypothesis import given
from hypothesis import strategies as st

from domain.tasks.lines import blame


def test_a_line_that_was_removed_and_typed_again_is_new():
    assert blame([("a\nb\nc\n", 3), ("a\nc", 2), ("a\nb", 1)]) == [("a", 1), ("b", 3), ("c", 2)]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 2), st.integers(0, 3)), max_size=12))
def test_each_line_is_traced_to_the_edit_that_made_it(edits):
    lines, revisions = [], []
    for number, (at, removed, added) in enumerate(edits):
        lines[at : at + removed] = [(f"{number}.{n}", number) for n in range(added)]
        revisions.insert(0, ("\n".join(text for text, _ in lines), number))

    assert blame(revisions) == lines
