"""Builds the command and the environment of an agent or a check in a strict sandbox."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from reconciler.agents.attempt_spec import AttemptPaths, AttemptSpec
from reconciler.config.guards.hosts import loopback_ports
from reconciler.config.settings import TeamSettings
from reconciler.config.values import replace
from reconciler.sandbox import bubblewrap, checkout_cover
from reconciler.sandbox.bubblewrap import SandboxMounts
from reconciler.sandbox.caches import private_folder
from reconciler.sandbox.egress import runner
from reconciler.sandbox.egress.policy import Policy, Route
from reconciler.sandbox.model import SandboxSpec
from reconciler.sandbox.strict import home, mounts, vendors
from reconciler.sandbox.strict.preconditions import checked_access, operators_proxies, real_home
from reconciler.sandbox.strict.programs import Needs
from reconciler.store.context import Context, without_our_secrets

_FIRST_PORT = 61_128  # Above the range that the kernel picks from, and none that a test server usually has.
_MODEL_CERTIFICATES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "REQUESTS_CA_BUNDLE")
_CERTIFICATES = (*_MODEL_CERTIFICATES, "SSL_CERT_DIR", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
_PACKAGE = Path(__file__).resolve().parents[2]
_RUN = (
    "import sys; sys.path += sys.argv[1].split(':'); "
    "from reconciler.sandbox.egress.runner import main; main(sys.argv[2:])"
)


class Confinement(Struct, kw_only=True):
    """Ask for `for_agent` or `for_check`, and then for the `command`."""

    team: TeamSettings
    team_name: str
    operator: Mapping[str, str]
    """The environment outside, keys included."""
    mounts: SandboxMounts
    named: tuple[Path, ...]
    """What is shown by name, as it was spelled, so that the links on the way to it are shown too."""
    home: Path
    env: dict[str, str] = {}
    policy: Policy = Policy(proxy_port=0)
    args: tuple[str, ...] = ()
    """More arguments for the agent's CLI."""
    read_only: tuple[Path, ...] = ()
    files: dict[str, list[str]] = {}
    """Of the operator's, which are seen at another path."""
    programs: tuple[Sequence[str], ...] = ()
    certificates: Sequence[Path] = ()

    def for_check(self, env: Mapping[str, str]) -> None:
        self.certificates = home.furnish(self.home, self.operator)
        self._set_up(vendors.without_keys(env, checked_access(self.team, self.operator)))

    def for_agent(self, spec: AttemptSpec, paths: AttemptPaths, env: Mapping[str, str]) -> None:
        cli = vendors.cli_of(spec.agent, spec.command)
        accesses = list(vendors.find_access(cli, spec.args, env, self.operator))
        own = next((access for access in accesses if access.name == cli), None)
        ports = self._set_up(vendors.without_keys(env, accesses))
        for access in accesses:
            if access.upstream:
                self._add_gateway(access, access.upstream, next(ports), is_own=access is own)
        provider = vendors.codex_provider(self.env, own) if own and cli == "codex" and own.upstream else {}
        self.certificates = home.furnish(self.home, self.operator, own, provider)
        if spec.agent == "codex":  # The team's own arguments may name a provider, and the last word must be ours.
            self.args = tuple(word for name, value in provider.items() for word in ("-c", f"{name}={value}"))
        if own and own.login and not own.headers:
            self.policy = replace(self.policy, hosts=(*self.policy.hosts, *vendors.VENDORS[own.name].login_hosts))
            place = real_home(self.operator) / vendors.cli_folder(own.name, self.env).name / own.login.name
            self.files = {str(place): ["--bind", str(own.login), str(place)]}
        if cli == "claude":
            self.env.setdefault("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        if spec.agent != "command":  # Our hook, or our side of its protocol, runs inside.
            ours = (Path(sys.prefix), Path(sys.executable), _PACKAGE)
            self.named += ours
            self.mounts = self.mounts.opened(writable=(), readable=self._out_of_sight(ours))
        if not spec.scope:
            # The workspace holds the terms of all other work, and the operator's CLI takes hooks from it.
            self.read_only = () if paths.workdir in self.mounts.writable else (paths.workdir,)
        self.programs = (spec.command,)
        self.policy = replace(self.policy, journal=str(paths.egress_journal), allowance=spec.allowance)

    def _set_up(self, env: dict[str, str]) -> Iterator[int]:
        """Returns the ports that are still free."""
        listed = tuple(dict.fromkeys((*self.team.ports, *loopback_ports(self.team.hosts))))
        free = (port for port in count(_FIRST_PORT) if port not in listed)
        self.policy = Policy(
            proxy_port=next(free),
            team=self.team_name,
            hosts=self.team.hosts,
            ports=listed,
            proxies=operators_proxies(self.operator),
            ca_files=tuple(filter(os.path.isfile, (self.operator.get(name, "") for name in _MODEL_CERTIFICATES))),
        )
        proxy, direct = f"http://127.0.0.1:{self.policy.proxy_port}", "localhost,127.0.0.1,::1,0.0.0.0"
        proxies = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": direct}
        dropped = (*mounts.HOME_VARIABLES, "ALL_PROXY", "all_proxy")
        self.env = {name: value for name, value in env.items() if name not in dropped}
        self.env |= proxies | {name.upper(): value for name, value in proxies.items()}
        # Node's own fetch, and Yarn since version 2, do not read those unasked.
        self.env |= {"NODE_USE_ENV_PROXY": "1", "YARN_HTTP_PROXY": proxy, "YARN_HTTPS_PROXY": proxy}
        return free

    def _add_gateway(self, access: vendors.Access, upstream: str, port: int, *, is_own: bool) -> None:
        vendor = vendors.VENDORS[access.name]
        version = vendor.version if upstream == vendor.url else ""
        route = Route(port=port, upstream=upstream, headers=access.headers, version=version)
        self.policy = replace(self.policy, routes=(*self.policy.routes, route))
        url = f"http://127.0.0.1:{port}{urlsplit(upstream).path.rstrip('/')}"
        self.env |= dict.fromkeys(access.stand_ins, vendors.STAND_IN) | {vendor.url_variable: url}
        if is_own and access.headers and access.name != "claude":  # It may have had the key under another name.
            self.env[next(iter(vendor.keys))] = vendors.STAND_IN

    def _hidden(self) -> list[Path]:
        return [real_home(self.operator), *mounts.private_places(self.operator)]

    def _out_of_sight(self, paths: Iterable[Path]) -> list[Path]:
        """Those that need a mount. What is in the checkout is left to its cover."""
        hidden, checkout = self._hidden(), self.mounts.checkout
        reals = sorted({Path(os.path.realpath(path)) for path in paths})
        within = [path for path in reals if any(place in path.parents for place in hidden) and path not in hidden]
        within = [path for path in within if not (checkout and path.is_relative_to(checkout))]
        return [path for path in within if not any(folder in within for folder in path.parents)]

    def command(self, argv: Sequence[str], workdir: Path) -> tuple[list[str], dict[str, str]]:
        """The environment is the runner's, and holds the keys. The runner takes them out of it."""
        python, (covered, *others) = os.path.realpath(sys.executable), (hidden := self._hidden())
        needs = Needs(self.env, hidden, [*self.mounts.writable, *([] if self.read_only else [workdir])])
        needs.add_search_path()
        for each in (argv, *self.programs, [python]):
            needs.add_command(each)
        needs.add(Path(self.env[name]) for name in _CERTIFICATES if os.path.isabs(self.env.get(name, "")))
        needs.add(filter(os.path.isfile, self.certificates))
        opened = {path.resolve() for path in self.named}
        wanted = replace(
            self.mounts.opened(writable=(), readable=self._out_of_sight(needs.paths)),
            hidden=(*self.mounts.hidden, *(place for place in others if place not in opened)),
            replaced=(*([] if covered in opened else [(self.home, covered)]), *self.mounts.replaced),
        )
        shown = [*needs.paths, *self.named, *self.mounts.readable, Path(self.env.get("HOME", covered))]
        amend = partial(mounts.tighten, more=self.files, shown=shown, read_only=self.read_only)
        program, *options = bubblewrap.confine(argv, workdir, self.env, wanted, amend)[: -len(argv)]
        ports = (self.policy.proxy_port, *(route.port for route in self.policy.routes), *self.policy.ports)
        inside = [python, "-I", "-S", "-c", runner.LISTEN, ",".join(map(str, ports)), *argv]
        libraries = ":".join([str(_PACKAGE.parent), *(path for path in sys.path if path.endswith("-packages"))])
        outside = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _RUN, libraries]
        policy = {runner.POLICY_VARIABLE: msgspec.json.encode(self.policy).decode()}
        return [*outside, program, "--unshare-net", *options, *inside], self.env | policy


def confinement(context: Context, whose: SandboxSpec, ordinary: SandboxMounts, workdir: Path) -> Confinement:
    """`setup` in the agent's clone shares the agent's home folder. Any other check gets an empty one."""
    layout, team = context.layout, whose.settings
    readable = tuple(map(layout.resolve, team.readable))
    objects = list(layout.mirrors.glob("*/objects"))
    workspace = {layout.root, layout.events, layout.gates, layout.locks, layout.incoming, layout.reports}
    if whose.repository:
        objects += mounts.object_folders(repository := layout.resolve(whose.repository))
        workspace |= {layout.capabilities, repository}
        workspace |= {*checkout_cover.git_folders(ordinary.checkout)} if ordinary.checkout else set()
    # Within a writable folder they are named so that they stay read-only.
    kept = [
        path for path in ordinary.readable if path not in workspace or any(map(path.is_relative_to, ordinary.writable))
    ]
    is_agents = (
        workdir in (layout.clones / whose.task, layout.clones / f"{whose.task}@{whose.attempt}") or not whose.repository
    )
    return Confinement(
        team=team,
        team_name=whose.team,
        operator=without_our_secrets(context),
        mounts=replace(ordinary, readable=(*kept, *objects, *readable)),
        named=(*readable, *map(layout.resolve, team.writable)),
        home=layout.agent_home(whose.task) if is_agents else private_folder(workdir) / "home",
    )
