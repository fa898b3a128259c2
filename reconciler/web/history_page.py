"""What the history page shows. Its address holds the search, so it can be kept and shared."""

from collections.abc import Mapping
from urllib.parse import urlencode

import msgspec

from reconciler.api.history import COMMON_STATES, Search, search
from reconciler.api.views import Json, Views
from reconciler.core.wording import state_in_words
from reconciler.errors import Refused

SPANS = {"12h": "Last 12 hours", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}
_FILTERS = ("state", "since", "kind", "team")


def history_page(views: Views, query: Mapping[str, str]) -> Json:
    given = {name: query[name] for name in _FILTERS if query.get(name)}
    try:
        wanted = msgspec.convert(
            given | {"text": query.get("q", ""), "page": query.get("page", 1)}, Search, strict=False
        )
    except msgspec.ValidationError as error:
        raise Refused(f"this address holds no search: {error}") from None

    def choices(name: str, usual: dict[str, str]) -> dict[str, str]:
        return usual | ({given[name]: usual.get(given[name], given[name])} if name in given else {})

    def address(page: int) -> str:
        return f"/history?{urlencode({'q': wanted.text, **given, 'page': page})}"

    return {
        "search": wanted,
        "found": search(views, wanted),
        "address": address,
        "filters": [
            ("state", "Any state", choices("state", {state: state_in_words(state) for state in COMMON_STATES})),
            ("since", "Any time", choices("since", SPANS)),
            ("kind", "Runs and tasks", {"run": "Runs", "task": "Tasks"}),
            ("team", "Any team", choices("team", {name: name for name in views.world.settings.teams})),
        ],
    }
