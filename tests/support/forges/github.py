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

    def comment(self, number, body, by="boss"):
        self.issues[number]["updated_at"] = self._now()
        self.records["comments", number].append({"id": next(self._ids), "body": body, "user": {"login": by}})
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
        number = self.open_issue(title, body, by="bot")
        self.issues[number] |= {"pull_request": {}, "html_url": f"https://github.example/boss/app/pull/{number}"}
        self.pull_requests[number] = {"head": {"ref": branch}, "merged": False}
        return self.pull(number)

    def pull(self, number):
        issue, pull = self.issues[number], self.pull_requests[number]
        if issue["state"] == "open":
            pull["head"]["sha"] = self.head(pull["head"]["ref"])
        shared = {key: issue[key] for key in ("number", "html_url", "state", "title", "body")}
        return shared | pull | {"comments": len(self.records["comments", number])}

    def pulls(self):
        return [self.pull(number) for number in self.pull_requests]

    def check(self, commit, name, *, passes, said=""):
        number, conclusion = len(self.check_runs) + 1, "success" if passes else "failure"
        ending = {"status": "completed", "conclusion": conclusion, "output": {}}
        self.check_runs.append({"id": number, "name": name, "head_sha": commit} | ending)
        self.logs[number] = said

    def review(self, number, verdict, body="", lines=(), by="boss"):
        state = {"approves": "APPROVED", "requests_changes": "CHANGES_REQUESTED", "comments": "COMMENTED"}[verdict]
        review, user = next(self._ids), {"user": {"login": by}}
        self.records["reviews", number].append({"id": review, "state": state, "body": body} | user)
        for path, text in lines:
            line = {"id": next(self._ids), "path": path, "line": 1, "body": text, "pull_request_review_id": review}
            self.records["lines", number].append(line | user)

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
