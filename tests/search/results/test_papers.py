"""The table that sets our figures beside the papers'."""

from types import SimpleNamespace

import pytest

from search.results.papers import papers_table
from search.space.documents import open_document
from search.space.points import describe_space


@pytest.mark.parametrize("overrides", [{}, {"epochs": 1}])
def test_it_says_that_settings_were_changed_only_if_they_were(overrides):
    manifest = SimpleNamespace(space=describe_space(open_document("papers", "space"), overrides), official=True)
    assert ("changed from the papers'" in papers_table(manifest, []).caveat) == bool(overrides)
