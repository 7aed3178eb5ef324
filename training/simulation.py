"""Lets simulated shoppers use an index as a site's visitors would, with their searches and clicks recorded."""

from collections.abc import Sequence
from contextlib import closing

from retrieval.events.journal import Journal
from retrieval.search.index import Index
from retrieval.search.requests import SearchRequest, search_event
from retrieval.search.searcher import Searcher
from training.shoppers import JUDGED, PAGE, Shoppers, Wish


def shop_for_a_day(index: Index, shoppers: Shoppers, searches: int) -> int:
    """Return the number of clicks."""
    visits, clicks = list(shoppers.visits(searches)), 0
    searcher = _prepared(index, [wish for _, wish in visits])
    with closing(Journal(index.folder.path)) as journal:
        for user, wish in visits:
            request = searcher.for_user(SearchRequest(wish.query, PAGE), user)
            answer = searcher.search(request)
            shown, search = [hit.item for hit in answer.hits], search_event(searcher.generation, request, answer, user)
            search_id = journal.search(search)
            for place in shoppers.clicks(wish, shown):
                journal.click(search_id, item=shown[place])
                clicks += 1
    return clicks


def rankings(index: Index, wishes: Sequence[Wish]) -> list[list[str]]:
    """The first ten items for each, which are the same for every user."""
    searcher = _prepared(index, wishes)
    return [[hit.item for hit in searcher.search(SearchRequest(wish.query, JUDGED)).hits] for wish in wishes]


def _prepared(index: Index, wishes: Sequence[Wish]) -> Searcher:
    """Each text is encoded once, for searching and for training."""
    searcher = index.searcher()
    searcher.prepare([SearchRequest(query) for query in {wish.query for wish in wishes}])
    return searcher
