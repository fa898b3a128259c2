"""Everything between the reconciler and people: what they ask of it, and what it tells and asks them.

**In.** Every command is a `Request` (`controllers/request.py`), and `controllers/door.py` applies it: it checks who
may, and refuses what is stale. `actions.py` says what can be done about a subject now, for every front end. The
requests are in `decisions.py` and `stepping_in/`.

**Out.** Any controller can raise a notice. `notifications/` sends those, reminds people of an open `InputRequest`, and
makes the daily digest. `attention.py` is the one list of what needs a person.

Telegram's limits, buttons and API are in `telegram/`.
"""
