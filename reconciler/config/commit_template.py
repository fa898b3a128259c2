"""`repository.commit_message`: the operator's frame around the message that an agent proposes."""

import re
from collections.abc import Mapping

DEFAULT_TEMPLATE = "{{ change.message }}"
NAMES = ("change.message", "change.subject", "change.body", "task.id", "task.title")
_PLACEHOLDER = re.compile(r"\{\{\s*+([^{}\s]*+)\s*+\}\}")


def checked_template(template: str) -> str:
    """Raises ValueError for a placeholder that would stand unfilled in every commit."""
    for name in _PLACEHOLDER.findall(template):
        if name not in NAMES:
            raise ValueError(f"there is no placeholder {{{{ {name} }}}}; there are {', '.join(NAMES)}")
    if not template.strip():
        raise ValueError("it is empty")
    return template.strip()


def render(template: str, values: Mapping[str, str]) -> str:
    """Substitutes in one pass, so that an agent's words are never expanded."""
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)
