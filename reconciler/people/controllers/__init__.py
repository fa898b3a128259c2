"""The decisions of `people/`. They touch nothing outside, and read no clock."""
