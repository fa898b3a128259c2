"""`setup` runs once for its inputs, and a change that waits keeps no dependencies."""

import pytest

INSTALL = "echo x >>$0/setups; mkdir deps; cp ops/job.txt deps/lib; head -c 2000000 /dev/zero >deps/large"


@pytest.fixture
def setups(project):
    def configure(setup=INSTALL, verify="cmp deps/lib ops/job.txt", **more):
        commands = {"setup": setup, "verify": verify}
        repository = {name: [["sh", "-ec", script, str(project.out)]] for name, script in commands.items()}
        project.ws.configure(repository=repository | more, limits={"attempts_per_step": 1})
        return lambda: len((project.out / "setups").read_text().split())

    return configure


def test_it_runs_again_only_for_other_inputs_and_no_agents_file_reaches_a_check(project, setups):
    count = setups()
    project.commit({".gitignore": f"{project.read('.gitignore')}\ndeps/\n"})
    first = project.run("echo 1 >src/a.txt; echo planted >deps/lib", name="b")
    assert (first["state"], first["checks"][0]["purpose"], count()) == ("done", "setup, reused", 1)

    second = project.run("echo weekly >ops/job.txt", scope={"paths": ["ops/**"]}, name="c")
    assert (second["state"], count()) == ("done", 2)


def test_tasks_that_start_together_share_one_run_when_the_copy_no_longer_fits(project, ws, setups):
    count = setups(f"{INSTALL}; sleep 1")
    project.run("echo 1 >src/a.txt")
    project.commit({"ops/job.txt": "weekly\n"})

    ws.cli("pause")
    for name in ("a", "b"):
        ws.cli("dispatch", project.task_file(name, f"echo 1 >src/{name}"), "--team", "dev", "--queue")
    ws.cli("resume")
    ws.settle()

    assert (ws.state("a"), ws.state("b"), count()) == ("done", "done", 2)


def test_a_setup_that_does_more_than_a_copy_holds_costs_the_task_nothing(project, setups):
    setups(f"{INSTALL}; touch $0/server", "rm $0/server")

    task = project.run("rm $OUT/server; echo 1 >src/a.txt")

    assert (task["state"], task["attempt"]) == ("done", 1)
    assert "failed on a copy of what setup had left" in task["reason"]


def test_a_waiting_change_gives_up_its_dependencies_and_gets_them_back(project, ws, setups):
    count, clone = setups(), ws.root / "state/clones/t"
    script = "test -e deps/large; echo $RECONCILE_ATTEMPT >>src/new"

    assert project.run(script, "manual")["state"] == "awaiting_approval"
    assert ((clone / "deps").exists(), (clone / "src/new").exists()) == (False, True)
    ws.cli("revise", "t", "--note", "Again")
    assert project.settled()["state"] == "awaiting_approval"
    ws.cli("approve", "t")

    assert (project.settled()["state"], project.read("src/new"), count()) == ("done", "1\n2", 1)
