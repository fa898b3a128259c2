"""Write systemd user units that keep this workspace ticking. Nothing is enabled or started."""

import argparse
import shlex
from pathlib import Path

from reconciler import durable
from reconciler.cli.output import complain, print_json, say
from reconciler.cli.session import open_workspace
from reconciler.cli.units import HEADING, search_path, unit_files, unit_name
from reconciler.errors import Refused

_INTERVAL_MAX_S = 120  # With longer gaps, `status` would say that ticks have stopped.


def _seconds(text: str) -> int:
    digits = text.removesuffix("s")
    if not (digits.isdecimal() and 1 <= int(digits) <= _INTERVAL_MAX_S):
        raise argparse.ArgumentTypeError(f"write a number of seconds from 1 to {_INTERVAL_MAX_S}, not {text!r}")
    return int(digits)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--write", metavar="DIR", help="usually ~/.config/systemd/user; without it, they are printed")
    parser.add_argument("--interval", type=_seconds, default=30, metavar="SECONDS", help="between ticks (default 30)")


def run(args: argparse.Namespace) -> None:
    with open_workspace(args) as reconciler:
        layout = reconciler.context.layout
    units = unit_files(layout, args.interval)
    for entry in search_path(layout)[1]:
        complain((f"{entry} is left out of the units' PATH, since it will be gone after a reboot.", "yellow"))
    folder = None if args.write is None else Path(args.write).expanduser().absolute()
    if folder:
        _write(folder, units)
    if args.json:
        print_json({"units": units, "written": [str(folder / name) for name in units] if folder else []})
    elif folder:
        _show_next_steps(folder, list(units), unit_name(layout))
    else:
        for name, text in units.items():
            say((f"# {name}", "bold"), "\n", text)


def _write(folder: Path, units: dict[str, str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise Refused(f"{folder} is not a folder")
    for path in (folder / name for name in units):
        if path.is_symlink() or (path.exists() and not path.read_bytes().startswith(HEADING.encode())):
            raise Refused(f"{path} is not a file that this command made, so nothing was written. Move it away")
    for name, text in units.items():
        durable.replace(folder / name, text.encode(), sync=True)


def _show_next_steps(folder: Path, files: list[str], name: str) -> None:
    for file in files:
        say(("+ ", "green"), str(folder / file))
    say("\nNothing is enabled yet. To tick on a timer, and whenever a task ends:")
    if folder.parts[-2:] != ("systemd", "user"):
        say(f"  cp {shlex.quote(str(folder))}/{name}* ~/.config/systemd/user/")
    say("  systemctl --user daemon-reload")
    say(f"  systemctl --user enable --now {name}.timer {name}.path")
    say("Or, in place of the last line, one process that reacts at once:")
    say(f"  systemctl --user enable --now {name}-watch.service")
    say("To go on after you log out, and after a reboot:")
    say("  loginctl enable-linger")
