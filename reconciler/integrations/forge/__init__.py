"""GitHub and Gitea: labelled issues become tasks, and pull requests are followed to their end.

One job, `Sync`, does all the talking. The controllers order it and take its answer:

- `link` says when it runs, and backs off when the forge fails.
- `issues` makes tasks of issues, and `pulls` opens and follows pull requests.
- `rounds` decides which checks and remarks go back to the agent, and `texts` has what we write.

The job is `sync`. It reads checks through `feedback` and people's words through `remarks`, and reports facts. `seam` is
all that it asks of a forge, and `github` and `gitea` answer that over `client`.
"""
