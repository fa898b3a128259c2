"""Telegram: its Bot API, and how notices are fitted into its messages."""
