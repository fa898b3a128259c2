"""The decisions of `pipelines/`. They touch nothing outside, and read no clock."""
