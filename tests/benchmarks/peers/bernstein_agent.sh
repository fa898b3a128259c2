#!/bin/sh
# Bernstein's generic agent. It is given several tickets, and reports each to Bernstein's server on loopback.
set -e
for prompt; do :; done
found() { printf '%s\n' "$prompt" | sed -n "$1"; }
token=$(cat "$(found 's/.*Bearer \$(cat \([^)]*\)).*/\1/p' | head -1)")
server=$(found 's|.*\(http://127\.0\.0\.1:[0-9]*\)/.*|\1|p' | head -1)
tickets=$(found 's/^### Task [0-9]*: \(t[0-9]*\) (id=\(.*\))$/\1:\2/p' | sort -u)
for ticket in $tickets; do
    sleep 1
    echo new >"src/${ticket%%:*}"
    git add "src/${ticket%%:*}"
    git commit -qm "${ticket%%:*}"
done
for ticket in $tickets; do
    curl -s -H "Authorization: Bearer $token" -H "Content-Type: application/json" -d '{"result_summary": "Done"}' \
        "$server/tasks/${ticket#*:}/complete"
done
