"""`sandbox: strict`: a sandbox with the machine's programs, and without the operator's keys, files and network.

`confinement.py` builds the command, from four parts. `vendors.py` takes the API keys out of the environment, for a
gateway to hold. `home.py` makes the folder that is seen in place of the home folder, with the package indexes that
`indexes.py` finds. `programs.py` finds what of the real one a program needs to start. `system.py` lists what is shown
of the machine. The proxy and the gateways are in `egress`, and `outcome.py` reads what they refused and counted.

Only what the operator wrote decides what is shown or reached. Nothing here follows a link, or reads a setting, that an
agent could have left.
"""
