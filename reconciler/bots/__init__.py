"""Talking to cokacdir, the Telegram bot server, through its command line."""
