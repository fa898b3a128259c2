"""A stand-in for GitHub's API: paging, ETags and rate limits. Each exchange is checked against its description."""

import json
import threading
import traceback
from hashlib import sha1
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.forges import openapi
from tests.support.forges.serving import Served

TOKEN = "ghp_loopback-only-token"
_REPOSITORY = "/repos/{owner}/{repo}"


class Refusal(Exception):
    def __init__(self, status, message="", **headers):
        self.answer = (
            status,
            {name.replace("_", "-"): value for name, value in headers.items()},
            json.dumps({"message": message}).encode(),
        )


class GitHubApi:
    """It serves the records of a `GitHub`."""

    def __init__(self, hub):
        self._hub, self._lock, self._replies = hub, threading.Lock(), {}
        self.requests = []
        """Each as (method, path, status)."""
        self.refusals = []
        """For the next requests."""
        self.forbidden = ()
        """The ends of paths that the token may not read."""
        self.mistakes = []
        self.log_requests = []
        self._routes = [(method, path, openapi.pattern_of(path), give) for method, path, give in self._table()]
        self._server, self._logs = Served(self._answer), Served(self._log)
        self.url = self._server.url

    def close(self):
        self._server.close()
        self._logs.close()

    @property
    def counted(self):
        """A 304 costs nothing of the hourly limit."""
        return sum(status != 304 for _, _, status in self.requests)

    def _table(self):
        hub = self._hub

        def runs_of(ref):
            return [run for run in hub.check_runs if run["head_sha"] == ref]

        def of(kind, number):
            return hub.records[kind, int(number)]

        def issues(labels, state, **_):
            found = (each for each in reversed(hub.issues.values()) if each["state"] == state)
            return [each for each in found if {"name": labels} in each["labels"]]

        def pulls(head=None, **_):
            found = (hub.pull(number) for number in reversed(hub.pull_requests))
            wanted = (each for each in found if head in (None, f"boss:{each['head']['ref']}"))
            return [{key: value for key, value in each.items() if key not in ("merged", "comments")} for each in wanted]

        def jobs(run_id, **_):
            run = hub.check_runs[int(run_id) - 1]
            return {"jobs": [{key: value for key, value in run.items() if key not in ("output", "check_suite")}]}

        def workflow_runs(head_sha, **_):
            numbers = (run["id"] for run in runs_of(head_sha))
            return {"workflow_runs": [{"id": n, "check_suite_id": n, "workflow_id": hub.workflows[n]} for n in numbers]}

        def log(job_id, **_):
            raise Refusal(302, Location=f"{self._logs.url}/{job_id}")

        def permission(username, **_):
            return {"permission": "write" if username in ("boss", "bot") else "read"}

        table = {
            "GET ": lambda **_: {"owner": {"login": "boss"}, "permissions": {"push": not self._is_app}},
            "GET /collaborators/{username}/permission": permission,
            "GET /branches/{branch}": lambda branch, **_: {"commit": {"sha": hub.head(branch)}},
            "GET /issues": lambda **given: issues(**{"labels": "", "state": "open"} | given),
            "GET /issues/{issue_number}": lambda issue_number, **_: hub.issues[int(issue_number)],
            "GET /issues/{issue_number}/events": lambda issue_number, **_: of("events", issue_number),
            "GET /issues/{issue_number}/comments": lambda issue_number, **_: of("comments", issue_number),
            "POST /issues/{issue_number}/comments": lambda issue_number, body, **_: hub.comment(
                int(issue_number), body, by=hub.login
            ),
            "PATCH /issues/comments/{comment_id}": lambda comment_id, body, **_: hub.edit_comment(comment_id, body),
            "GET /issues/{issue_number}/dependencies/blocked_by": lambda issue_number, **_: [
                hub.issues[number] for number in hub.blocked_by[int(issue_number)]
            ],
            "PATCH /pulls/{pull_number}": lambda pull_number, body, **_: hub.describe(int(pull_number), body),
            "GET /pulls": pulls,
            "POST /pulls": lambda head, title, body, **_: hub.open_pull(head, title, body),
            "GET /pulls/{pull_number}": lambda pull_number, **_: hub.pull(int(pull_number)),
            "GET /pulls/{pull_number}/reviews": lambda pull_number, **_: of("reviews", pull_number),
            "GET /pulls/{pull_number}/comments": lambda pull_number, **_: of("lines", pull_number),
            "GET /commits/{ref}/check-runs": lambda ref, **_: {"check_runs": runs_of(ref)},
            "GET /commits/{ref}/status": lambda ref, **_: {"statuses": hub.records["statuses", ref]},
            "GET /check-runs/{check_run_id}/annotations": lambda check_run_id, **_: hub.annotations[int(check_run_id)],
            "GET /actions/runs": workflow_runs,
            "GET /actions/runs/{run_id}/jobs": jobs,
            "GET /actions/jobs/{job_id}/logs": log,
        }
        yield "GET", "/user", lambda: {"login": hub.login}
        for name, give in table.items():
            method, _, path = name.partition(" ")
            yield method, _REPOSITORY + path, give

    def _log(self, request):
        self.log_requests.append(request)
        return 200, {}, self._hub.logs[int(request.target[1:])].encode()

    def _answer(self, request):
        with self._lock:
            try:
                answer = self._serve(request)
            except Refusal as refusal:
                answer = refusal.answer
            except Exception:
                self.mistakes.append(traceback.format_exc())
                answer = (500, {}, b"")
            self.requests.append((request.method, urlsplit(request.target).path, answer[0]))
            return answer

    def _serve(self, request):
        if request.headers["Authorization"] != f"Bearer {self._hub.token}":
            raise Refusal(401, "Bad credentials")
        assert request.headers["X-GitHub-Api-Version"]
        assert request.headers["Accept"] == "application/vnd.github+json"
        target, body = urlsplit(request.target), json.loads(request.body) if request.body else None
        if self.refusals:
            raise self.refusals.pop(0)
        if target.path.endswith(self.forbidden):
            raise Refusal(403, "Resource not accessible by personal access token")
        if target.path == "/graphql":  # The OpenAPI description does not cover it.
            return 200, {}, json.dumps({"data": self._graphql(body["query"], **body["variables"])}).encode()
        # GitHub's links to further pages name the repository by its number.
        path, query = unquote(target.path).replace("/repositories/1", "/repos/boss/app"), dict(parse_qsl(target.query))
        routes = (
            (template, pattern.fullmatch(path), give)
            for m, template, pattern, give in self._routes
            if m == request.method
        )
        template, found, give = next(route for route in routes if route[1])
        if openapi.FILE.exists():
            openapi.check_request(request.method, template, found.groupdict(), query, body)
            if self._is_app and not openapi.is_for_apps(request.method, template):
                raise Refusal(403, "Resource not accessible by integration")
        content, headers = give(**found.groupdict(), **query, **(body or {})), {}
        if isinstance(content, list):
            content, headers = self._page(content, path, query)
        status = 201 if request.method == "POST" else 200
        reply = self._checked(request.method, template, status, content)
        headers["ETag"] = f'W/"{sha1(reply).hexdigest()}"'
        return (304, {}, b"") if request.headers["If-None-Match"] == headers["ETag"] else (status, headers, reply)

    @property
    def _is_app(self):
        return self._hub.login.endswith("[bot]")

    def _graphql(self, query, number=None, after=None, **_):
        if "viewer" in query:
            return {"viewer": {"login": self._hub.login}}
        if "lastEditedAt" in query:
            return {"repository": {"issue": {"lastEditedAt": self._hub.edited.get(number)}}}
        firsts = [line["id"] for line in self._hub.records["lines", number] if "in_reply_to_id" not in line]
        start = int(after or 0)  # A page of one thread makes every reader follow the cursor.
        nodes = [
            {"isResolved": first in self._hub.resolved, "comments": {"nodes": [{"databaseId": first}]}}
            for first in firsts[start : start + 1]
        ]
        page = {"pageInfo": {"hasNextPage": start + 1 < len(firsts), "endCursor": str(start + 1)}, "nodes": nodes}
        return {"repository": {"pullRequest": {"reviewThreads": page}}}

    def _checked(self, method, template, status, content):
        key = (method, template, json.dumps(content))
        if key not in self._replies:
            whole = openapi.checked_reply(method, template, status, content) if openapi.FILE.exists() else content
            self._replies[key] = json.dumps(whole).encode()
        return self._replies[key]

    def _page(self, items, path, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        following = (
            f"{self.url}{path.replace('/repos/boss/app', '/repositories/1')}?{urlencode(query | {'page': page + 1})}"
        )
        link = {"Link": f'<{following}>; rel="next"'} if len(items) > page * size else {}
        return items[(page - 1) * size : page * size], link
