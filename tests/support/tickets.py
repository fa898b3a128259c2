"""A folder of tickets with dependencies, for a pool of two teams."""

import random

from tests.support.project import Project

# It fails unless the work that it depends on is in its clone.
_AGENT = """needs=$(sed -n 's/^Needs://p'); echo $RECONCILE_TASK >> "$0/starts"
for need in $needs; do [ -e src/done/$need ] || exit 1; done
echo $RECONCILE_TASK > src/done/$RECONCILE_TASK"""


def backlog_project(ws, size, agent=_AGENT):
    """Gives the project, and what each ticket depends on. The files' order is not that of the work."""
    project, chance = Project(ws, {"src/done/.keep": ""}), random.Random(size)
    for team in ("dev", "dev2"):
        project.team(team, agent, slots=2)
    scope = {"paths": ["src/**"], "merge_policy": "auto"}
    ws.configure(repository={"default_resources": scope}, limits={"task_tokens": 100, "attempts_per_step": 1})
    names = [f"job-{number}" for number in chance.sample(range(size), size)]
    needs = {name: chance.sample(names[max(0, at - 12) : at], min(at // 4, 2)) for at, name in enumerate(names)}
    for name, earlier in zip(names[50:], names, strict=False):
        needs[name].append(earlier)
    (project.out / "tickets").mkdir()
    for at, (name, named) in enumerate(needs.items()):
        priority = chance.choice(["low", "medium", "high"])
        terms = {"title": f"Do {name}", "team": ["dev", "dev2"], "priority": priority, "depends_on": named}
        text = f"Number: {at}\nNeeds: {' '.join(named)}"
        ws.task_file(name, text, **terms).replace(project.out / "tickets" / f"{name}.md")
    return project, needs
