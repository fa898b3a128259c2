import re

import pytest

from reconciler.cli.main import _command_names
from tests.docs.diagrams import PAGE, current_page
from tests.support.outside_data import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_every_command_is_in_the_reference():
    reference = (CHECKOUT / "docs/commands.md").read_text()

    assert [name for name in _command_names() if f"`{name}" not in reference] == ["tick"]


def test_the_diagrams_are_those_of_the_tables():
    assert PAGE.read_text() == current_page(), "run `make diagrams`"
