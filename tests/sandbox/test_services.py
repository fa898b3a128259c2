"""`repository.services`, with real servers. PostgreSQL and Redis are started by the manual's own recipes."""

import glob
import re
import shutil
import socket
import sys
from pathlib import Path

import pytest
import yaml

from reconciler.config.settings import ServiceSettings
from reconciler.config.terms import differences, present_terms
from reconciler.config.values import replace
from reconciler.process import claims
from reconciler.sandbox import bubblewrap
from tests.support.workspace import is_alive

MANUAL = Path(__file__).parents[2] / "docs/projects.md"
SERVER = (
    'cp src/b.txt "$TMPDIR/seed"; echo $$ >> "$OUT/pids"; echo "$TMPDIR" > "$RECONCILE_SERVICES/up"; exec sleep 600'
)
IS_UP = ["sh", "-c", 'test -s "$RECONCILE_SERVICES/up"']
IS_THERE = ["sh", "-c", 'test -e "$TMPDIR/up"']
STORE = '$(cat "$RECONCILE_SERVICES/up")'


def with_service(project, script=SERVER, sandbox="off", **repository):
    """The service is a script of the project's."""
    if sandbox != "off" and (problem := bubblewrap.why_unavailable(strict=True)):
        pytest.skip(problem)
    project.commit({"scripts/db.sh": script})
    project.team("dev", sandbox=sandbox, writable=[str(project.out)])
    service = {"command": ["sh", "scripts/db.sh"], "ready": IS_UP, "variables": {"OUT": str(project.out)}}
    project.ws.configure(repository={"services": {"db": service}, **repository})


def pids(project):
    return (project.out / "pids").read_text().split()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def web_server(port):
    connects = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
    serves = f"import socket, time; s = socket.create_server(('127.0.0.1', {port})); time.sleep(600)"
    return {"command": [sys.executable, "-Sc", serves], "ready": [sys.executable, "-Sc", connects]}


@pytest.mark.sampled(0)
@pytest.mark.parametrize("sandbox", ["strict", "required", "off"])
def test_the_attempt_and_the_check_each_get_their_own_which_the_checks_commands_share(project, sandbox):
    verify = [["sh", "-c", f"test ! -e {STORE}/row && touch {STORE}/row"], ["sh", "-c", f"test -e {STORE}/row"]]
    with_service(project, sandbox=sandbox, verify=verify, setup=[["sh", "-c", 'test -z "$OUT"']])

    shown = project.run(f"touch {STORE}/row src/new")

    assert (shown["state"], len(pids(project))) == ("done", 2), shown["reason"]
    assert "## Services" in project.prompt(1)


@pytest.mark.sampled
def test_a_killed_attempt_takes_its_service_along(project):
    with_service(project)
    project.ws.configure(limits={"attempts_per_step": 1})
    project.start_held("touch src/new")
    [pid] = pids(project)

    claims.kill(project.root / "state/jobs/t@1")

    assert project.settled()["state"] == "failed"
    assert not is_alive(pid)


@pytest.mark.sampled
def test_a_service_that_does_not_start_holds_the_task_until_the_target_mends_it(project):
    with_service(project, "echo 'no such cluster'; exit 3")
    project.ws.configure(limits={"attempts_per_step": 1})
    project.start("touch src/new")

    [notice] = project.ws.tick_until(lambda: project.ws.notices("outage"))
    assert "service db did not start, since it exited 3: no such cluster" in notice["text"]
    assert not (project.out / "prompt-t-1").exists()

    project.commit({"scripts/db.sh": SERVER})
    project.ws.tick_until(lambda: project.ws.state("t") == "done")


def test_a_check_whose_service_fails_on_the_target_too_blames_nobody(project):
    with_service(project, f'test ! -e "$OUT/broken" || {{ echo disk gone; exit 1; }}; {SERVER}', verify=[["true"]])
    project.start("touch src/new $OUT/broken")

    shown = project.ws.tick_until(lambda: project.ws.state("t") == "blocked" and project.ws.show("t"))
    assert ("disk gone" in shown["reason"], shown["attempt"]) == (True, 1)
    assert "# The log of service db\ndisk gone" in project.ws.cli("logs", "t", "--checks").out

    (project.out / "broken").unlink()
    project.ws.tick_until(lambda: project.ws.state("t") == "done")
    assert project.ws.show("t")["attempt"] == 1


@pytest.mark.sampled
def test_an_agent_that_breaks_the_service_is_told_and_can_mend_it(project):
    with_service(project, verify=[["true"]])
    script = "touch src/new; if [ $RECONCILE_ATTEMPT = 1 ]; then echo 'echo typo; exit 2' > scripts/db.sh; "
    script += "else git checkout main -- scripts; fi"
    project.start(script, scope={"paths": ["**"]})

    project.ws.tick_until(lambda: project.ws.state("t") == "done")

    assert "service db did not start, since it exited 2: typo" in project.prompt(2)
    assert not project.ws.notices("outage")


def test_a_change_that_passes_only_by_its_edit_of_the_services_script_asks(project):
    verify = [["sh", "-c", f"grep -qx b {STORE}/seed"]]
    with_service(project, verify=verify, tiered={"min_evidence": "passing"})
    script = "echo wrong > src/b.txt; sed -i 's|cp src/b.txt|echo b >|' scripts/db.sh"

    shown = project.run(script, "tiered", scope={"paths": ["**"]})

    assert shown["state"] == "awaiting_approval"
    assert "scripts/db.sh" in shown["reason"]


@pytest.mark.sampled
def test_on_a_shared_network_tasks_take_turns(project):
    project.ws.configure(repository={"services": {"web": web_server(free_port())}, "verify": [["true"]]})
    project.start_held("touch src/a")
    project.start("touch src/b", name="other")

    assert "waits for its turn with the services, which t has" in project.ws.cli("status").out
    project.release()
    assert project.landings() == ["other", "t"]


def test_a_server_that_already_has_the_port_is_not_taken_for_the_service(project):
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        service = web_server(theirs.getsockname()[1])
        project.ws.configure(repository={"services": {"web": service}, "verify": [["touch", str(project.out / "ran")]]})

        said = project.ws.cli("doctor", "--trial", code=1).out

    assert "another program already answers" in " ".join(said.split())
    assert not (project.out / "ran").exists()


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("service", "team", "words"),
    [
        ({"command": ["sleep", "60"], "ready": ["false"], "ready_seconds": 0.2}, {}, "not ready after 0.2 s"),
        ({"command": ["no-such-server"], "ready": ["false"]}, {}, "no-such-server: not found"),
        (
            {"command": ["sh", "-c", "for i in 1 2 3 4 5 6; do sleep 60 & done; wait"], "ready": ["false"]},
            {"resources": {"processes": 4}},
            "processes",
        ),
    ],
)
def test_each_way_of_not_starting_is_named_and_is_no_agents_fault(project, service, team, words):
    project.team("dev", **team)
    project.ws.configure(repository={"services": {"db": service}, "verify": [["true"]]})
    assert words in " ".join(project.ws.cli("doctor", "--trial", code=1).out.split())
    project.start("touch src/new")

    [notice] = project.ws.tick_until(lambda: project.ws.notices("outage"))

    assert words in notice["text"]


@pytest.mark.sampled
def test_a_probe_that_lacks_its_services_reverts_nothing(project):
    breaks = "test ! -e src/new || { echo gone; exit 1; }; "
    with_service(project, breaks + SERVER, health_probe=["true"])

    shown = project.run("touch src/new")

    assert (shown["state"], project.landings()) == ("escalated", ["t"])


@pytest.mark.sampled
def test_services_start_in_their_order_and_are_asked_to_stop(project):
    def service(name):
        script = f'trap "echo stop {name} >> {project.out}/trace; exit" TERM; echo {name} >> {project.out}/trace; '
        return {"command": ["sh", "-c", f'{script}touch "$TMPDIR/up"; sleep 600 & wait'], "ready": IS_THERE}

    with_service(project, sandbox="strict", services={"z": service("z"), "a": service("a")})

    assert project.run("touch src/new")["state"] == "done"
    assert (project.out / "trace").read_text().splitlines() == ["z", "a", "stop a", "stop z"]


@pytest.mark.sampled
def test_a_daemon_ends_with_its_check_too(project):
    with_service(project, f"setsid sh -c '{SERVER}' &", verify=[["true"]])

    assert project.run("touch src/new")["state"] == "done"
    assert [is_alive(pid) for pid in pids(project)] == [False, False]


@pytest.mark.sampled
def test_a_command_beside_the_services_has_its_time_limit_and_its_refused_hosts(project):
    verify = [["sh", "-c", "curl -fsS http://unlisted.test; sleep 600"]]
    with_service(project, sandbox="strict")
    project.ws.configure(limits={"attempts_per_step": 1})

    shown = project.run("touch src/new", verify=verify, timeout_minutes=0.1)

    assert "was stopped after 6" in shown["reason"]
    assert "add unlisted.test to teams.dev.hosts" in shown["reason"]


@pytest.mark.parametrize(
    ("service", "words"),
    [
        ({"command": "db"}, "ready"),
        ({"command": "db", "ready": "ping", "variables": {"A=B": "c"}}, "cannot be the name of a service's variable"),
        ({"command": "db | tee log", "ready": "ping"}, "shell operator"),
    ],
)
def test_a_service_that_could_not_work_is_refused(ws, service, words):
    ws.configure(repository={"services": {"db": service}})

    said = ws.cli("validate", code=1)

    assert words in " ".join((said.out + said.err).split())


def test_an_edit_of_the_services_is_a_change_of_terms(planner):
    old = present_terms(planner.world().settings)
    service = ServiceSettings(command=("db",), ready=("ping",), ready_seconds=60, variables={"PORT": "1"})

    assert differences(old, replace(old, services={"db": service})) == [
        "services was unset, and is now db: `db`, ready by `ping` within 60 s, with PORT=1"
    ]


@pytest.mark.sampled
def test_the_recipes_give_four_checks_at_once_a_postgresql_and_a_redis_each(project):
    if not (glob.glob("/usr/lib/postgresql/*/bin/initdb") and shutil.which("redis-server")):
        pytest.skip("PostgreSQL or Redis is not installed; source .ci/install/debian.sh")
    if problem := bubblewrap.why_unavailable(strict=True):
        pytest.skip(problem)
    recipes = map(
        yaml.safe_load, re.findall(r"```yaml\n(repository:\n  services:.*?)```", MANUAL.read_text(), re.DOTALL)
    )
    services = {name: each for recipe in recipes for name, each in recipe["repository"]["services"].items()}
    # Making the table and the key fails where they exist, and no check goes on before all four have made theirs.
    makes = 'psql -X "$DATABASE_URL" -c "create table t (a int)" && redis-cli -u "$REDIS_URL" setnx k v | grep -x 1'
    meets = (
        f"touch {project.out}/$RECONCILE_TASK.up; until [ $(ls {project.out}/*.up | wc -l) = 4 ]; do sleep 0.1; done"
    )
    reads = 'psql -X -c "select * from t" && redis-cli -u "$REDIS_URL" get k | grep -x v'
    verify = [["sh", "-c", script] for script in (makes, meets, reads)]
    project.team("dev", sandbox="strict", writable=[str(project.out)])
    project.ws.configure(repository={"services": services, "verify": verify, "queue": {"parallel": 4}})
    for name in "abcd":
        project.start(f"touch src/{name}; {makes}", name=name)

    project.ws.settle()

    assert sorted(project.landings()) == list("abcd")
    assert {project.ws.show(name)["attempt"] for name in "abcd"} == {1}
