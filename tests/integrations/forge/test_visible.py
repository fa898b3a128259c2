import pytest

from reconciler.integrations.forge.visible import visible_text


@pytest.mark.parametrize(
    "source",
    [
        "Shown<!-- SECRET -->",
        "Shown\n\n<!--\n\nSECRET\n\n-->",
        "Shown\n\n<!-- left open\n\nSECRET",
        "Shown ![SECRET](a.png)",
        'Shown [a](https://a.example "SECRET")',
        'Shown <img alt="SECRET" src="a.png">',
        'Shown <span title="a > SECRET">b</span>',
        "Shown <script>SECRET</script>",
        "Shown [](SECRET)",
        "Shown\n\n[//]: # (SECRET)",
        "Shown\r\n\r\n[SECRET]: https://a.example",
        "Shown\n\n```python SECRET\ncode\n```",
        "Shown \\`<!-- SECRET -->`",
        "Shown\n\n\u200b```\n<!-- SECRET -->\n```",
        "> Shown <!-- SECRET -->",
    ],
)
def test_what_the_page_hides_is_stripped(source):
    assert ("Shown" in visible_text(source), "SECRET" in visible_text(source).upper()) == (True, False)


def test_invisible_characters_are_stripped():
    assert visible_text("한\u200b글\u202e\U000e0041\u3164&#x200b;\x1b!") == "한글!"


@pytest.mark.parametrize(
    "source",
    [
        "Mend `__init__.py`, where `<!-- a -->` and `<b>` break it.",
        "```html\n<!-- a comment -->\n<div>\n```",
        "- one\n- two\n\n1. a < b > c\n\n| a | b |\n|---|---|",
        "See [the page][ref].\n\n[ref]: https://a.example",
        "    <!-- indented code -->",
    ],
)
def test_what_the_page_shows_stays_as_it_was_written(source):
    assert visible_text(source) == source
