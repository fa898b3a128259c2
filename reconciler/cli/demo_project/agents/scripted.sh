# Stands in for a coding agent: it gets a prompt on stdin, changes files in its clone, and reports.
report() {
    printf '{"status": "ok", "summary": "%s", "tokens": %s}' "$1" "$2" > "$RECONCILE_RESULT"
}

prompt=$(cat)
[ "$RECONCILE_ATTEMPT" = 1 ] && sleep 2
case $RECONCILE_TASK in
*.greeting)
    answer=$(printf '%s\n' "$prompt" | sed -n '/^The answer:$/{n;n;p;}')
    if [ -z "$answer" ]; then
        echo '{"status": "needs_input", "question": "Should the Korean greeting be polite or casual?",
               "options": ["polite", "casual"], "tokens": 3100}' > "$RECONCILE_RESULT"
        exit
    fi
    [ "$answer" = polite ] && greeting=안녕하세요 || greeting=안녕
    echo "if [ \"\$1\" = ko ]; then echo $greeting; else echo Hello; fi" > app/greet.sh
    echo "[ \"\$(sh app/greet.sh ko)\" = $greeting ]" > tests/korean.sh
    report "Greet in Korean too" 12400
    ;;
*.farewell)
    echo 'echo Goodbey' > app/farewell.sh
    report "Say goodbye. All tests pass" 5200
    ;;
*.tidy-docs)
    echo 'Run `sh app/greet.sh`.' > docs/usage.md
    rm ops/backup.cron
    report "Tidy the docs, and remove a file that looked unused" 8100
    ;;
esac
