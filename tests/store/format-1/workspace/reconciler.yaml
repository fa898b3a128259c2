teams:
  script:
    slots: 4
  dev:
    command:
    - sh
    - -c
    - sed -n 's/^[$] //p' | sh -e
    sandbox: 'off'
limits:
  retry_delay_seconds: 0
  retention_days: 36500
  estimated_tokens_per_minute: 0
timezone: Asia/Seoul
