"""The decisions of `merge/`. They touch nothing outside, and read no clock."""
