"""Desired state: the settings, pipelines and task files that people write."""
