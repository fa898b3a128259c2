"""Where the `reconcile` command starts."""

import gc
import os
import sys

HOOKS = ("pre-tool-use", "user-prompt-submit")


def run_hook(name: str, argv: list[str]) -> int:
    if name == "pre-tool-use":
        from reconciler.hooks.pre_tool_use import main
    else:
        from reconciler.hooks.user_prompt_submit import main
    return main(argv)


def _validate_while_loading(directory: str) -> None:
    """Validating changed YAML and loading the engine take about as long, so a child does the first.

    It only fills the cache. If it fails, the command validates for itself, and says what is wrong.
    """
    from importlib import import_module

    from reconciler.store.layout import find_root
    from reconciler.store.spec_cache import SpecCache

    if (child := os.fork()) == 0:
        try:
            specs = SpecCache(find_root(directory))
            specs.load()
            specs.save()
        finally:
            os._exit(0)
    for name in ("reconciler.cli.commands.run", "reconciler.engine.phases", "filelock", "transitions"):
        import_module(name)
    os.waitpid(child, 0)


def main() -> None:
    argv = sys.argv[1:]
    place = argv[:2] if argv[:1] == ["-C"] else []
    words = argv[len(place) :]
    # A hook runs before every prompt or tool call, so it goes around the rest of the command line.
    if words[:1] == ["hook"] and len(words) > 1 and words[1] in HOOKS:
        sys.exit(run_hook(words[1], place + words[2:]))

    # Most commands live for a tenth of a second, of which looking for garbage among the imports would take a fifth.
    gc.set_threshold(150_000)
    if words[:1] == ["run"] and "--wait" in words and "--dry-run" not in words:
        _validate_while_loading(place[1] if len(place) == 2 else ".")
    from reconciler.cli.main import run

    code = run(argv)
    gc.freeze()
    sys.exit(code)
