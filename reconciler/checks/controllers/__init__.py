"""The decisions of `checks/`. They touch nothing outside, and read no clock."""
