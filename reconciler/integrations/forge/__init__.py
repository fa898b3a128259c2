"""GitHub and Gitea: labelled issues become tasks, and pull requests are followed to their end."""
