"""Tasks and their attempts, from dispatch to closeout.

    queued -> attempting -> merging -> shelving -> ledgered -> done, failed, cancelled, escalated or quarantined

`admission` gives a queued `Task` a slot and tokens, and makes its `Attempt`. `attempts` starts that and follows it, and
`stopping` ends one that has gone wrong. With a report, a task that has a scope hands over to its change (`merge/`).
Every way back to the queue, and every ending, is in `lifecycle`. `closeout` then announces the outcome once.

`preparation` decides what an attempt begins with. The handlers make that (`prepare`, `clones`, `prompt`), and run the
attempt on this machine (`local`).
"""
