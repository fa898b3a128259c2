"""systemd user units for a workspace."""

import hashlib
import os
import re
import sys
from pathlib import Path

from reconciler.errors import Refused
from reconciler.store.layout import Layout

HEADING = (
    "# Written by `reconcile systemd`, which replaces it. Keep your changes in a drop-in: systemctl --user edit.\n"
)

_SERVICE = """\
WorkingDirectory={root}
ExecStart={command}
Environment={search_path}
# Each agent starts in a scope of its own: it outlives this unit, and shares no memory limit.
Environment=RECONCILE_OWN_SCOPE=1
KillMode=process
MemoryMax=512M
SyslogIdentifier={name}
"""

_UNITS = {
    ".service": """\
[Unit]
Description=One reconciler tick in {root}
# A burst of markers must not leave the unit failed.
StartLimitIntervalSec=0

[Service]
Type=oneshot
TimeoutStartSec=25s
{tick}""",
    ".timer": """\
[Unit]
Description=A reconciler tick every {interval_s}s in {root}

[Timer]
OnBootSec={interval_s}s
OnActiveSec=1s
OnUnitActiveSec={interval_s}s
AccuracySec=1s
Persistent=false
Unit={name}.service

[Install]
WantedBy=timers.target
""",
    ".path": """\
[Unit]
Description=A reconciler tick on each new marker or approval in {root}

[Path]
# These fire on a change, never on a file that merely stays. An idle tick changes none of them, so they cannot loop.
{watched}
TriggerLimitIntervalSec=0
Unit={name}.service

[Install]
WantedBy=paths.target
""",
    "-watch.service": """\
[Unit]
Description=The reconciler, watching {root}
Conflicts={name}.timer {name}.path
StartLimitIntervalSec=60s
StartLimitBurst=3

[Service]
Type=exec
Restart=on-failure
RestartSec=5s
{watch}
[Install]
WantedBy=default.target
""",
}


def unit_name(layout: Layout) -> str:
    """Two workspaces may have folders of one name."""
    words = re.findall(r"[A-Za-z0-9]+", layout.root.name[:40])
    return "-".join(["reconcile", *words, hashlib.sha256(bytes(layout.root)).hexdigest()[:6]])


def _literal(text: object) -> str:
    text = str(text)
    if not text.isprintable() or text.endswith((" ", "\\")):
        raise Refused(f"a unit file cannot hold the name {text!r}; rename that folder")
    return text.replace("%", "%%")


def _quoted(text: str) -> str:
    if re.fullmatch(r"[\w/.:=+-]+", text, re.ASCII):
        return text
    return '"' + _literal(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _goes_at_reboot(folder: str, layout: Layout) -> bool:
    path, runtime = Path(folder), os.environ.get("XDG_RUNTIME_DIR")
    if path.is_relative_to("/run/current-system") or path.is_relative_to("/run/wrappers"):
        return False  # NixOS makes these again at each boot.
    tops = ("/run", "/var/run", "/tmp", "/dev/shm", *filter(None, [runtime]))
    # Where the workspace itself is in such a place, the units are not meant to last.
    return any(path.is_relative_to(top) and (top == runtime or not layout.root.is_relative_to(top)) for top in tops)


def search_path(layout: Layout) -> tuple[list[str], list[str]]:
    """This shell's PATH as a unit can keep it, and the entries that had to be left out.

    The manager's own PATH lacks what a login adds, which is where agents' programs usually are. But version managers
    such as fnm add a link that lasts only as long as the shell, so the unit gets what that link leads to.
    """
    kept: list[str] = []
    dropped: list[str] = []
    for folder in filter(os.path.isabs, os.get_exec_path()):
        passing = "fnm_multishells" in folder or _goes_at_reboot(folder, layout)
        real = os.path.realpath(folder) if passing else folder
        (dropped if "fnm_multishells" in real or _goes_at_reboot(real, layout) else kept).append(real)
    return list(dict.fromkeys(kept)), dropped


def unit_files(layout: Layout, interval_s: int) -> dict[str, str]:
    name, root = unit_name(layout), _literal(layout.root)
    folders_searched = _quoted("PATH=" + ":".join(search_path(layout)[0]))

    def service(verb: str) -> str:
        arguments = (
            _quoted(word.replace("$", "$$")) for word in ("-P", "-m", "reconciler", "-C", str(layout.root), verb)
        )
        command = " ".join([_quoted(sys.executable), *arguments])
        return _SERVICE.format(root=root, command=command, search_path=folders_searched, name=name)

    # Every tick writes in state/ itself.
    folders = dict.fromkeys(path for path in (layout.events, layout.gates, layout.incoming) if path != layout.state)
    values = {
        "name": name,
        "root": root,
        "interval_s": interval_s,
        "tick": service("tick"),
        "watch": service("watch"),
        "watched": "\n".join(f"PathChanged={_literal(folder)}" for folder in folders),
    }
    return {name + ending: HEADING + text.format_map(values) for ending, text in _UNITS.items()}
