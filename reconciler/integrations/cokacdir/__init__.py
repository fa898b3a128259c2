"""cokacdir, the Telegram bot server: attempts that a bot runs, and waking the coordinator."""
