import argparse
import json
import re

import pytest

from reconciler.cli.main import _command_names, _parser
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


def options_of(parser):
    nested = (action.choices.values() for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    return set(parser._option_string_actions).union(*(options_of(inner) for parsers in nested for inner in parsers))


def test_every_option_that_the_manual_gives_exists():
    options = {name: options_of(_parser(name)) for name in _command_names()}
    commands = rf"(?:`|`reconcile |^reconcile |^\$ reconcile )({'|'.join(options)}) ([^`#\n]*)"
    used = {
        (name, option)
        for page in PAGES
        for name, rest in re.findall(commands, page.read_text(), re.MULTILINE)
        for option in re.findall(r"(?<![\w-])--?[a-z][a-z-]*", rest)
    }
    assert len(used) > 30
    assert [(name, option) for name, option in used if option not in options[name]] == []


def test_every_setting_is_in_the_manual_and_it_names_no_other():
    schema = json.loads((CHECKOUT / "schemas/reconciler.schema.json").read_text())
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())}
    manual = "".join(page.read_text() for page in PAGES)
    named = re.findall(r"`(?:repository|limits|watchdog|notify|pickup|teams\.[^.`]+)\.([a-z_.]+)", manual)

    assert keys - set(re.findall(r"\w+", manual)) == set()
    assert {key for path in named for key in path.split(".")} - keys == set()


def test_the_diagrams_are_those_of_the_tables():
    assert PAGE.read_text() == current_page(), "run `make diagrams`"
