"""`setup` runs once for its inputs, and a change that waits keeps no dependencies."""

import pytest

from reconciler.sandbox.bubblewrap import why_unavailable

INSTALL = "echo x >>$0/setups; mkdir deps; cp ops/job.txt deps/lib; head -c 2000000 /dev/zero >deps/large"


@pytest.fixture
def setups(project):
    def configure(setup=INSTALL, verify="cmp deps/lib ops/job.txt", **more):
        commands = {"setup": setup, "verify": verify}
        repository = {name: [["sh", "-ec", script, str(project.out)]] for name, script in commands.items()}
        project.ws.configure(
            repository=repository | {"setup_inputs": ["ops/job.txt"]} | more, limits={"attempts_per_step": 1}
        )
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


def test_without_inputs_every_check_runs_it_and_the_next_clone_gets_the_copy(project, setups):
    count = setups(f"{INSTALL}; touch $0/server", "rm $0/server", setup_inputs=[], health_probe=["test", "-e", "deps"])

    assert project.run("rm $OUT/server; echo 1 >src/a.txt")["state"] == "done"
    before = count()
    project.start_held("test -e deps/lib; echo 2 >src/a.txt", name="next")

    assert count() == before
    assert (project.release("next")["state"], count() > before) == ("done", True)


def test_a_check_that_fails_on_a_copy_is_not_repeated_and_the_next_gets_setup_itself(project, ws, setups):
    setups(verify="test -e src/new || exit 0; echo x >>$0/runs; ! mkdir $0/failed")

    task = project.run("touch src/new")
    assert (task["state"], task["checks"][0]["purpose"], ws.lines(project.out / "runs")) == (
        "failed",
        "setup, reused",
        ["x"],
    )

    ws.cli("retry", "t", "--checks-only")
    task = project.settled()
    assert (task["state"], task["checks"][0]["purpose"]) == ("done", "setup")


def test_earlier_work_in_the_clone_is_part_of_its_tree(project, ws, setups):
    setups("mkdir deps; cp src/b.txt deps/b; head -c 2000000 /dev/zero >deps/large", "true", setup_inputs=[])
    project.run("cmp src/b.txt deps/b; echo $RECONCILE_ATTEMPT >src/b.txt", "manual")

    ws.cli("revise", "t", "--note", "Again")

    assert (project.settled()["state"], ws.show("t")["attempt"]) == ("awaiting_approval", 2)
    assert project.run("cmp src/b.txt deps/b; touch src/c", name="other")["state"] == "done"


@pytest.mark.parametrize("sandbox", ["off", "required", "strict"])
def test_a_sandboxs_own_processes_do_not_prevent_a_copy(project, setups, sandbox):
    if sandbox != "off" and (problem := why_unavailable(strict=True)):
        pytest.skip(problem)
    project.team("dev", sandbox=sandbox, writable=[str(project.out)])
    count = setups()

    assert (project.run("touch src/new")["state"], count()) == ("done", 1)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("sandbox", ["off", "required", "strict"])
def test_a_server_of_setup_serves_its_own_run_and_no_later_one(project, setups, sandbox):
    if sandbox != "off" and (problem := why_unavailable(strict=True)):
        pytest.skip(problem)
    project.commit({"tests/one": "1"})
    project.team("dev", sandbox=sandbox, writable=[str(project.out)])
    # The server holds a lock for as long as it lives, which can be seen from any sandbox.
    serve = "exec 9>$0/lock; flock -n 9; (setsid sleep 600 &); mkdir deps"
    verify = "if flock -n $0/lock true; then exit 1; fi; echo x >>$0/runs; ! mkdir $0/flaked"
    setups(serve, verify, queue={"flaky_retries": 1})

    task = project.run("echo 2 >tests/one; touch src/new", scope={"paths": ["**"]})

    # The failed run, its repeat, the look for a proof, and the run with the target's tests.
    assert (task["state"], len(project.ws.lines(project.out / "runs"))) == ("done", 4)


def test_a_waiting_change_gives_up_its_dependencies_and_gets_them_back(project, ws, setups):
    count, clone = setups(), ws.root / "state/clones/t"
    script = "test -e deps/large; echo $RECONCILE_ATTEMPT >>src/new"

    assert project.run(script, "manual")["state"] == "awaiting_approval"
    assert ((clone / "deps").exists(), (clone / "src/new").exists()) == (False, True)
    ws.cli("revise", "t", "--note", "Again")
    assert project.settled()["state"] == "awaiting_approval"
    ws.cli("approve", "t")

    assert (project.settled()["state"], project.read("src/new"), count()) == ("done", "1\n2", 1)
