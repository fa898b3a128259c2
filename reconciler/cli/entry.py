"""Where the `reconcile` command starts."""

import gc
import sys

HOOKS = ("pre-tool-use", "user-prompt-submit")


def run_hook(name: str, argv: list[str]) -> int:
    if name == "pre-tool-use":
        from reconciler.hooks.pre_tool_use import main
    else:
        from reconciler.hooks.user_prompt_submit import main
    return main(argv)


def main() -> None:
    argv = sys.argv[1:]
    place = argv[:2] if argv[:1] == ["-C"] else []
    words = argv[len(place) :]
    # A hook runs before every prompt or tool call, so it goes around the rest of the command line.
    if words[:1] == ["hook"] and len(words) > 1 and words[1] in HOOKS:
        sys.exit(run_hook(words[1], place + words[2:]))

    # Most commands live for a tenth of a second, of which looking for garbage among the imports would take a fifth.
    gc.set_threshold(150_000)
    from reconciler.cli.main import run

    code = run(argv)
    gc.freeze()
    sys.exit(code)
