"""The handlers' context, and the files that we share with people and their scripts."""
