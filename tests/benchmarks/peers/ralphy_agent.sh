#!/bin/sh
# Stands in for Claude Code under Ralphy, which leaves the check and the commit to its agent.
set -e
name=$({ printf '%s\n' "$@"; cat; } | sed -n 's/^TASK: *\(t[0-9]*\).*/\1/p' | head -1)
sleep 1
echo new >"src/$name"
sh "$HOME/check"
git add "src/$name"
git commit -qm "$name"
echo '{"type":"result","result":"Done","usage":{"input_tokens":1,"output_tokens":1}}'
