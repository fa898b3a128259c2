"""The dashboard's routes."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from reconciler.api.incidents import IncidentLog
from reconciler.api.people import attempt_prompt
from reconciler.api.shared import SharedReconciler
from reconciler.api.stats import stats
from reconciler.api.views import Json, Views
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.merge.handlers.views import diff_since_seen, task_diff
from reconciler.people.controllers.explain import Subject, subject
from reconciler.pipelines.model.run import Run
from reconciler.tasks.model.view import TaskView
from reconciler.web import pages, subject_pages
from reconciler.web.access import Access, read_form
from reconciler.web.decisions import decide
from reconciler.web.history_page import SPANS, history_page
from reconciler.web.rendering import render

_Show = Callable[[Request, Reconciler, Views], Response]
_Page = Callable[[Reconciler, Views], Json]


def make_app(shared: SharedReconciler, token: str, more_hosts: Sequence[str] = ()) -> Starlette:
    incident_log = IncidentLog()

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncGenerator[None]:
        with closing(incident_log):
            yield

    def looking(path: str, show: _Show) -> Route:
        async def endpoint(request: Request) -> Response:
            return await shared.turn(lambda reconciler: show(request, reconciler, Views(reconciler)))

        return Route(path, endpoint)

    async def deciding(request: Request) -> Response:
        form = await read_form(request)
        try:
            return PlainTextResponse(await shared.turn(partial(decide, request.path_params["verb"], form)))
        except Refused as error:
            return PlainTextResponse(str(error), 409)

    hosts = ["127.0.0.1", "localhost", *(host.lower() for host in more_hosts)]
    return Starlette(
        routes=[
            looking("/", _page("overview", pages.overview)),
            looking("/permissions", _page("permissions", partial(pages.permissions, incident_log))),
            looking("/tokens", _page("tokens", pages.tokens)),
            looking("/plan", _page("plan", pages.plan)),
            looking("/activity", _page("activity", partial(pages.activity, incident_log))),
            looking("/new", _page("new_ticket", pages.new_ticket)),
            looking("/stats", _show_stats),
            looking("/history", _show_history),
            looking("/find", _find),
            looking("/runs/{id}", _show_subject),
            looking("/tasks/{id}", _show_subject),
            looking("/tasks/{id}/change", _show_change),
            looking("/tasks/{id}/diff", _show_diff),
            looking("/tasks/{id}/prompts/{attempt:int}", _show_prompt),
            Route("/do/{verb}", deciding, methods=["POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False),
            Middleware(Access, token=token),
        ],
        exception_handlers=dict.fromkeys((HTTPException, Refused, OSError), _show_error),
        lifespan=lifespan,
    )


def _page(template: str, values: _Page) -> _Show:
    return lambda _, reconciler, views: render(template, pages.frame(views) | values(reconciler, views))


def _subject(views: Views, name: str) -> Subject:
    try:
        return subject(views.world, name)
    except Refused as error:
        raise HTTPException(404, str(error)) from None


def _find(request: Request, _: Reconciler, views: Views) -> Response:
    """An exact id leads to its page, and anything else to a search."""
    text = request.query_params.get("id", "").strip()
    try:
        found = subject(views.world, text)
    except Refused:
        return RedirectResponse(f"/history?{urlencode({'q': text})}", 303)
    return RedirectResponse(f"/{'runs' if isinstance(found, Run) else 'tasks'}/{found.id}", 303)


def _show_history(request: Request, _: Reconciler, views: Views) -> Response:
    try:
        values = history_page(views, request.query_params)
    except Refused as error:
        raise HTTPException(400, str(error)) from None
    return render("history", pages.frame(views) | values)


def _show_stats(request: Request, _: Reconciler, views: Views) -> Response:
    since = request.query_params.get("since", "")
    try:
        values = {"stats": stats(views, since), "since": since, "spans": SPANS}
    except Refused as error:
        raise HTTPException(400, str(error)) from None
    return render("stats", pages.frame(views) | values)


def _show_subject(request: Request, reconciler: Reconciler, views: Views) -> Response:
    found = _subject(views, request.path_params["id"])
    if isinstance(found, Run):
        template, values = "run", subject_pages.run_page(views, found)
    elif isinstance(found, TaskView):
        is_update = "x-reconcile-update" in request.headers
        template, values = "task", subject_pages.task_page(reconciler, views, found, is_update=is_update)
    else:
        template, values = "part", subject_pages.part_page(reconciler, views, found)
    return render(template, pages.frame(views) | values)


def _read_diff(request: Request, views: Views) -> tuple[TaskView, str]:
    found = _subject(views, request.path_params["id"])
    if not (isinstance(found, TaskView) and found.spec.scope):
        raise HTTPException(404, f"{found.id} has no diff, since it is not a task with a scope")
    read = diff_since_seen if request.query_params.get("since") == "seen" else task_diff
    return found, read(views.context, found)


def _show_diff(request: Request, _: Reconciler, views: Views) -> Response:
    return PlainTextResponse(_read_diff(request, views)[1] or "It has changed nothing.")


def _show_change(request: Request, _: Reconciler, views: Views) -> Response:
    values = subject_pages.change_page(*_read_diff(request, views))
    return render("change", pages.frame(views) | values | {"since_seen": request.query_params.get("since") == "seen"})


def _show_prompt(request: Request, _: Reconciler, views: Views) -> Response:
    found = _subject(views, request.path_params["id"])
    try:
        return PlainTextResponse(attempt_prompt(views.context.layout, found, request.path_params["attempt"]))
    except Refused as error:
        raise HTTPException(404, str(error)) from None


def _show_error(_: Request, error: Exception) -> Response:
    status, message = (error.status_code, error.detail) if isinstance(error, HTTPException) else (503, str(error))
    return render("error", {"status": status, "message": message}, status=status)
