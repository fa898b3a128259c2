"""What people do on the stand-in for GitHub. `GiteaRepository` has the same verbs."""

import itertools
from collections import defaultdict
from datetime import UTC, datetime

from tests.support.forges.github_api import TOKEN, GitHubApi, Refusal
from tests.support.project import git


class GitHub:
    kind, repository, token = "github", "boss/app", TOKEN

    def __init__(self, folder):
        self.remote = folder / "github.git"
        git(folder, "init", "-q", "--bare", "-b", "main", "--template=", self.remote)
        self.issues, self.pull_requests, self.records = {}, {}, defaultdict(list)
        self.check_runs, self.logs, self.edited = [], {}, {}
        self.annotations, self.workflows, self.blocked_by = defaultdict(list), {}, defaultdict(list)
        self.resolved = set()
        self.login = "bot"
        """Whose token it is."""
        self._numbers, self._ids = itertools.count(1), itertools.count(1)
        self.api = GitHubApi(self)
        self.url = self.api.url

    def _now(self):
        """Each deed is a second after the last."""
        return datetime.fromtimestamp(1.7e9 + next(self._ids), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def _event(self, number, event, by, **more):
        self.issues[number]["updated_at"] = at = self._now()
        self.records["events", number].append({"event": event, "created_at": at, "actor": {"login": by}, **more})

    def next_second(self):
        self._now()

    def head(self, branch):
        loose = self.remote / "refs/heads" / branch
        return loose.read_text().strip() if loose.exists() else None

    def open_issue(self, title, body, by="boss"):
        number = next(self._numbers)
        address = {"number": number, "html_url": f"https://github.example/boss/app/issues/{number}"}
        said = {"title": title, "body": body, "user": {"login": by}, "updated_at": self._now()}
        self.issues[number] = address | said | {"state": "open", "labels": []}
        return number

    def edit_issue(self, number, body, by):
        self.edited[number] = self._now()
        self.issues[number] |= {"body": body, "updated_at": self.edited[number]}

    def label(self, number, by="boss"):
        self.issues[number]["labels"] = [{"name": "agent"}]
        self._event(number, "labeled", by, label={"name": "agent"})

    def unlabel(self, number):
        self.issues[number]["labels"] = []

    def close(self, number):
        self.issues[number]["state"] = "closed"

    def block(self, number, by_issue):
        self.blocked_by[number].append(by_issue)

    def use_an_app(self):
        self.login, self.token = "helper[bot]", "ghs_loopback-only-token"

    def comment(self, number, body, by="boss"):
        self.issues[number]["updated_at"] = now = self._now()
        said = {"id": next(self._ids), "body": body, "user": {"login": by}}
        self.records["comments", number].append(said | {"created_at": now, "updated_at": now})
        return self.records["comments", number][-1]

    def edit_comment(self, comment_id, body):
        everything = (each for (kind, _), items in self.records.items() if kind == "comments" for each in items)
        (comment,) = [each for each in everything if each["id"] == int(comment_id)]
        comment["body"] = body
        return comment

    def comments(self, number):
        return list(self.records["comments", number])

    def open_pull(self, branch, title, body):
        if any(pull["state"] == "open" and pull["head"]["ref"] == branch for pull in self.pulls()):
            raise Refusal(422, "A pull request already exists")
        number = self.open_issue(title, body, by=self.login)
        self.issues[number] |= {"pull_request": {}, "html_url": f"https://github.example/boss/app/pull/{number}"}
        self.pull_requests[number] = {"head": {"ref": branch}, "merged": False}
        return self.pull(number)

    def pull(self, number):
        issue, pull = self.issues[number], self.pull_requests[number]
        if issue["state"] == "open":
            pull["head"]["sha"] = self.head(pull["head"]["ref"])
        shared = {key: issue[key] for key in ("number", "html_url", "state", "title", "body")}
        return shared | pull | {"comments": len(self.records["comments", number])}

    def describe(self, number, body):
        self.issues[number]["body"] = body
        return self.pull(number)

    def pulls(self):
        return [self.pull(number) for number in self.pull_requests]

    def check(self, commit, name, *, passes=None, said="", conclusion=None, workflow=1, annotation=None):
        """One run of a workflow, with a check suite of its own and one job. With no result, it is still running."""
        number = len(self.check_runs) + 1
        conclusion = conclusion or {True: "success", False: "failure", None: None}[passes]
        ending = {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion, "output": {}}
        self.check_runs.append({"id": number, "name": name, "head_sha": commit, "check_suite": {"id": number}} | ending)
        self.logs[number], self.workflows[number] = said, workflow
        self.annotations[number] += [{"path": ".github", "start_line": 1, "message": annotation}] * bool(annotation)

    def review(self, number, verdict, body="", lines=(), by="boss", **of_lines):
        """Gives the ids of its line comments."""
        state = {"approves": "APPROVED", "requests_changes": "CHANGES_REQUESTED", "comments": "COMMENTED"}[verdict]
        review, user, now = next(self._ids), {"user": {"login": by}}, self._now()
        self.records["reviews", number].append({"id": review, "state": state, "body": body, "submitted_at": now} | user)
        shared = {"line": 1, "pull_request_review_id": review, "created_at": now, "updated_at": now} | user | of_lines
        written = [{"id": next(self._ids), "path": path, "body": text} | shared for path, text in lines]
        self.records["lines", number] += written
        return [line["id"] for line in written]

    def reply(self, number, path, body, by="boss"):
        """To the thread on that file. GitHub makes a review for it."""
        first = next(line["id"] for line in self.records["lines", number] if line["path"] == path)
        self.review(number, "comments", lines=[(path, body)], by=by, in_reply_to_id=first)

    def edit_line_comments(self, number, body, by):
        for line in self.records["lines", number]:
            line |= {"body": body, "updated_at": self._now()} if line["user"]["login"] == by else {}

    def dismiss_last_review(self, number):
        self.records["reviews", number][-1]["state"] = "DISMISSED"

    def queue(self, number, deed):
        self._event(number, f"{deed}_merge_queue", "github-merge-queue[bot]")

    def merge(self, number, style="squash"):
        pull = self.pull(number)
        tree = git(self.remote, "merge-tree", "--write-tree", "main", pull["head"]["sha"])
        parents = ["-p", "main", *(["-p", pull["head"]["sha"]] if style == "merge" else [])]
        commit = git(self.remote, "commit-tree", tree, *parents, "-m", pull["title"])
        git(self.remote, "update-ref", "refs/heads/main", commit)
        self.mark_merged(number, commit)

    def mark_merged(self, number, commit):
        pull = self.pull(number)
        self.pull_requests[number] |= {"merged": True, "merged_at": self._now()}
        self._event(number, "merged", "boss", commit_id=commit)
        self.close(number)
        for closed in [each for each in self.issues if f"Closes #{each}\n" in pull["body"]]:
            self.close(closed)
