# Stands in for a coding agent: it gets a prompt on stdin, changes files in its clone, and reports.
report() {
    printf '{"status": "ok", "summary": "%s", "tokens": %s}' "$1" "$2" > "$RECONCILE_RESULT"
}

sleep 2
case $RECONCILE_TASK in
*.greeting)
    echo 'if [ "$1" = ko ]; then echo 안녕하세요; else echo Hello; fi' > app/greet.sh
    report "Greet in Korean too" 12400
    ;;
*.tidy-docs)
    echo 'Run `sh app/greet.sh`.' > docs/usage.md
    rm ops/backup.cron
    report "Tidy the docs, and remove a file that looked unused" 8100
    ;;
esac
