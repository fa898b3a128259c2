"""Builds the command and the environment of an agent or a check in a strict sandbox."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.config.guards.hosts import loopback_ports
from reconciler.config.settings import TeamSettings
from reconciler.config.values import replace
from reconciler.process import linux
from reconciler.sandbox import bubblewrap
from reconciler.sandbox.caches import private_folder
from reconciler.sandbox.checkout_cover import checkout_of
from reconciler.sandbox.egress import runner
from reconciler.sandbox.egress.policy import Policy, Route, SavedLogin
from reconciler.sandbox.model import SandboxSpec
from reconciler.sandbox.presets import Listing, listing_for
from reconciler.sandbox.strict import home, renewal, system, vendors
from reconciler.sandbox.strict.preconditions import checked_access, operators_proxies, real_home
from reconciler.sandbox.strict.programs import Needs
from reconciler.store.context import Context, without_our_secrets
from reconciler.tasks.model.attempt import attempt_id
from reconciler.tasks.model.attempt_spec import AttemptSpec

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
    listing: Listing
    named: tuple[Path, ...]
    """What the team lists."""
    untrusted: tuple[Path, ...]
    """Where agents write, or their work lands."""
    home: Path
    env: dict[str, str] = {}
    policy: Policy = Policy(proxy_port=0)
    args: tuple[str, ...] = ()
    """More arguments for the agent's CLI."""
    login: tuple[tuple[Path, Path], ...] = ()
    """The operator's login file, and where the agent sees it."""
    programs: tuple[Sequence[str], ...] = ()
    certificates: Sequence[Path] = ()

    def for_check(self, env: Mapping[str, str], journal: Path | None = None) -> None:
        self.certificates = home.furnish(self.home, self.operator)
        self._set_up(vendors.without_keys(env, checked_access(self.team, self.operator)))
        self.policy = replace(self.policy, journal=journal and str(journal))

    def for_agent(self, spec: AttemptSpec, paths: AttemptPaths, env: Mapping[str, str]) -> None:
        cli = vendors.cli_of(spec.agent, spec.command)
        accesses = list(vendors.find_access(cli, spec.args, env, self.operator))
        own = next((access for access in accesses if access.name == cli), None)
        ports = self._set_up(vendors.without_keys(env, accesses))
        for access in accesses:
            if access.upstream:
                login = self._keep_login(cli, access.login, spec) if access.login and access.keeps_login else None
                self._add_gateway(access, access.upstream, next(ports), login, is_own=access is own)
        if cli == "gemini":
            self.env = vendors.gemini_variables(self.operator) | self.env
        provider = vendors.codex_provider(self.env, own) if own and cli == "codex" and own.upstream else {}
        self.certificates = home.furnish(self.home, self.operator, own, provider)
        if spec.agent == "codex":  # The team's own arguments may name a provider, and the last word must be ours.
            self.args = tuple(word for name, value in provider.items() for word in ("-c", f"{name}={value}"))
        if own and own.login and not own.keeps_login:
            self.policy = replace(self.policy, hosts=(*self.policy.hosts, *vendors.VENDORS[own.name].login_hosts))
            place = real_home(self.operator) / vendors.cli_folder(own.name, self.env).name / own.login.name
            self.login = ((own.login, place),)
        if cli == "claude":
            self.env.setdefault("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        if not spec.scope:
            # The workspace holds the terms of all other work, and the operator's CLI takes hooks from it.
            self.listing = replace(self.listing, writes_workdir=paths.workdir in self.listing.writable)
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
        dropped = (*system.HOME_VARIABLES, "GRADLE_USER_HOME", "ALL_PROXY", "all_proxy")
        self.env = {name: value for name, value in env.items() if name not in dropped}
        self.env |= proxies | {name.upper(): value for name, value in proxies.items()}
        # Node's own fetch, and Yarn since version 2, do not read those unasked.
        self.env |= {"NODE_USE_ENV_PROXY": "1", "YARN_HTTP_PROXY": proxy, "YARN_HTTPS_PROXY": proxy}
        self.env["JAVA_TOOL_OPTIONS"] = _java_options(self.policy.proxy_port, self.env)
        return free

    def _keep_login(self, cli: str, file: Path, spec: AttemptSpec) -> SavedLogin:
        self.env |= vendors.login_variables(cli, file)
        if cli == "gemini":  # It asks there for the user's name.
            self.policy = replace(self.policy, unneeded=("www.googleapis.com",))
        return renewal.saved_login(cli, file, spec.command, self.operator, self.untrusted)

    def _add_gateway(
        self, access: vendors.Access, upstream: str, port: int, login: SavedLogin | None, *, is_own: bool
    ) -> None:
        vendor = vendors.VENDORS[access.name]
        version = vendor.version if upstream == vendor.url else ""
        route = Route(
            port=port,
            upstream=upstream,
            headers=access.headers,
            login=login,
            provider_headers=access.provider.headers,
            query=access.provider.query,
            version=version,
        )
        self.policy = replace(self.policy, routes=(*self.policy.routes, route))
        url = f"http://127.0.0.1:{port}{urlsplit(upstream).path.rstrip('/')}"
        self.env |= dict.fromkeys(access.stand_ins, vendors.STAND_IN) | {
            access.url_variable or vendor.url_variable: url
        }
        if is_own and access.headers and access.name != "claude" and not access.url_variable:
            # It may have had the key under another name.
            self.env[next(iter(vendor.keys))] = vendors.STAND_IN

    def _completed(self, argv: Sequence[str], workdir: Path) -> Listing:
        """The listing, with the private home folder and the programs that this command may run."""
        listing, real = self.listing, real_home(self.operator)
        needs = Needs(self.env, [*listing.writable, *([workdir] if listing.writes_workdir else [])])
        needs.add_search_path()
        for each in (argv, *self.programs, *listing.commands, [os.path.realpath(sys.executable)]):
            needs.add_command(each)
        needs.add(Path(self.env[name]) for name in _CERTIFICATES if os.path.isabs(self.env.get(name, "")))
        needs.add(filter(os.path.isfile, self.certificates))
        # Our hook, or our side of an agent's protocol, runs inside.
        needs.add((Path(sys.prefix), Path(sys.executable), _PACKAGE))
        opened, private = [path.resolve() for path in self.named], system.private_places(self.operator)
        # The checkout is left to its cover. A folder on PATH that holds a home folder is no toolchain.
        barred = tuple(os.path.join(path.resolve(), "") for path in (*listing.hidden, listing.checkout) if path)
        too_wide = {folder for place in (real, *private) for folder in (place, *place.parents)}
        reals = {path: Path(os.path.realpath(path)) for path in needs.paths}
        programs = [path for path, at in reals.items() if at not in too_wide and not f"{at}/".startswith(barred)]
        # A socket that has a path can be reached from any network, even on a read-only mount.
        sockets = (Path(os.path.realpath(path)) for path in linux.bound_sockets())
        within = [*opened, workdir.resolve()] if listing.writes_workdir else opened
        unlisted = [path for path in sockets if not any(map(path.is_relative_to, within))]
        return replace(
            listing,
            programs=tuple(programs),
            hidden=(*listing.hidden, *(place for place in private if place not in opened), *unlisted),
            own=() if real in opened else ((self.home, Path(self.env.get("HOME") or real)), *self.login),
        )

    def command(self, argv: Sequence[str], workdir: Path) -> tuple[list[str], dict[str, str]]:
        """The environment is the runner's, and holds the keys. The runner takes them out of it."""
        python = os.path.realpath(sys.executable)
        program, *options = bubblewrap.confine(argv, workdir, self.env, self._completed(argv, workdir))[: -len(argv)]
        ports = (self.policy.proxy_port, *(route.port for route in self.policy.routes), *self.policy.ports)
        inside = [python, "-I", "-S", "-c", runner.LISTEN, ",".join(map(str, ports)), *argv]
        libraries = ":".join([str(_PACKAGE.parent), *(path for path in sys.path if path.endswith("-packages"))])
        outside = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _RUN, libraries]
        policy = {runner.POLICY_VARIABLE: msgspec.json.encode(self.policy).decode()}
        return [*outside, program, "--unshare-net", *options, *inside], self.env | policy


def _java_options(proxy_port: int, env: Mapping[str, str]) -> str:
    """A JVM does not read the proxy variables. Maven, since 3.9, reads these only if it is told to."""
    properties = {f"{scheme}.proxyHost": "127.0.0.1" for scheme in ("http", "https")}
    properties |= {f"{scheme}.proxyPort": str(proxy_port) for scheme in ("http", "https")}
    properties |= {"aether.connector.http.useSystemProperties": "true"}
    ours = (f"-D{name}={value}" for name, value in properties.items())
    return " ".join([env.get("JAVA_TOOL_OPTIONS", ""), *ours]).strip()


def untrusted_places(context: Context, whose: SandboxSpec) -> tuple[Path, ...]:
    """Where any team's agents write, or their work lands."""
    layout = context.layout
    repositories = {*layout.repositories, layout.resolve(whose.repository or ".")}
    teams = (whose.settings, *context.settings.teams.values())
    writable = (layout.resolve(path) for team in teams for path in team.writable)
    return (*(checkout_of(path) or path for path in repositories), layout.state, layout.clones, *writable)


def confinement(context: Context, whose: SandboxSpec, workdir: Path) -> Confinement:
    """`setup` in the agent's clone shares the agent's home folder. Any other check gets an empty one."""
    layout, team = context.layout, whose.settings
    is_agents = (
        workdir in (layout.clones / whose.task, layout.clones / attempt_id(whose.task, whose.attempt))
        or not whose.repository
    )
    return Confinement(
        team=team,
        team_name=whose.team,
        operator=without_our_secrets(context),
        listing=listing_for(context, whose, strict=True),
        named=tuple(map(layout.resolve, (*team.readable, *team.writable))),
        untrusted=untrusted_places(context, whose),
        home=layout.agent_home(whose.task) if is_agents else private_folder(workdir) / "home",
    )
