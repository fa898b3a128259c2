"""A change's way from its agent's files to the target branch.

    checking -> in_line -> integrating -> stacked -> verifying -> stacked -> landing
                   ^                                    |
                   '---- reviewing, awaiting_approval <-'---> publishing -> awaiting_merge

Four records share the work, and people see them as one task:

- The `Change` owns the snapshot and its evidence. `snapshots` takes what the scope guard has found, and `route` says
  where the change goes next.
- The `MergeQueue` owns a target's stack: a chain of commits, each on top of the one before. `queue` serves it, `stack`
  keeps it sound, and `batches` chooses which commits are verified. A change's place is its `QueueEntry`.
- A `Landing` moves the target, runs the health probe, and takes the change back if that fails (`landing`).
- A `PullRequest` is opened (`publishing`), and watched until it is merged or closed (`pull_requests`).

The handlers do the git work. Each is told a `Work`, and reports facts that the controllers decide on.
"""
