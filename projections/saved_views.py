from domain.search.saved_view import SavedView
from domain.search.terms import Subject
from projections.views import Listing, Replaceable


class SavedSearch(Replaceable):
    name: str
    list: Subject
    q: str
    owner: str
    deleted: bool


SAVED_VIEWS = Listing("saved_views", SavedView, SavedSearch)
