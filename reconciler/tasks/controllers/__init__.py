"""The decisions of `tasks/`. They touch nothing outside, and read no clock."""
