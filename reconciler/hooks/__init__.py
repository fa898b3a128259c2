"""Claude Code's hooks.

`pre_tool_use.py` denies a tool call that would leave the task's scope, and `user_prompt_submit.py` puts the open
promises into a prompt. Each has `main(argv) -> int`, and imports little, since agents wait for it.
"""
