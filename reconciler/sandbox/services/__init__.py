"""`repository.services`: the servers that a project's tests need, such as a database, started anew for each use.

`host.py` is a small program that runs first in the sandbox. It starts the services, waits until they are ready, and
stops them at the end. In between it runs an attempt's agent, or the commands of a check one after another, so that
what a migration has done is still there for the tests. `hosting.py` builds its command line, and `session.py` is a
check's side of the conversation with it.

Nothing here has to survive a kill. The services are descendants of the attempt or the job, and are ended with it.

A strict sandbox has a loopback of its own, so fixed ports never clash. Any other mode shares the machine's, and there
the workspace's users of services take turns, by a lock that the services' own processes hold until they are gone.
"""
