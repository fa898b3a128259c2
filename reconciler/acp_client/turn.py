"""One turn: start the agent, open or resume a session, send the prompt, and write down what happens."""

import argparse
import asyncio
import contextlib
import json
import logging
import os
import signal
import sys
from typing import Any, cast

import acp
from acp import schema
from acp.client import ClientSideConnection
from acp.connection import StreamEvent

from reconciler import __version__
from reconciler.acp_client.permissions import refusal

_VERSION = 1  # In version 2, the answer to a prompt no longer means that the turn has ended.
_LINE_BYTES_MAX = 64 * 1024 * 1024
_REPLAY_QUIET_S = 0.3
_CANCEL_WAIT_S = 2
_EXIT_WAIT_S = 2


class Unusable(Exception):
    """The agent cannot do what the team's settings ask."""


def _emit(kind: str, **fields: Any) -> None:
    print(json.dumps({"type": kind, **fields}), flush=True)


class _Client:
    """Our side of the protocol.

    It offers no files and no terminal, so the agent uses its own tools, which the sandbox governs.
    """

    def __init__(self, rules: dict[str, Any] | None) -> None:
        self._rules = rules
        self._calls: dict[str, dict[str, Any]] = {}
        self.session: str | None = None
        """Set when the prompt is sent. The updates before that replay an earlier turn."""
        self.updates = 0
        self.cancelled = asyncio.Event()

    def observe(self, event: StreamEvent) -> None:
        """Updates are taken as they were sent: in order, and with whatever this version of the SDK does not know."""
        if event.message.get("method") != "session/update":
            return
        self.updates += 1
        update = event.message["params"]["update"]
        if self.session:
            _emit("update", update=update, own=event.message["params"].get("sessionId") == self.session)
            self._merged(update)

    def _merged(self, news: dict[str, Any]) -> dict[str, Any]:
        """A message about a tool call may hold only what has changed."""
        if "toolCallId" not in news:
            return news
        call = self._calls.pop(news["toolCallId"], {}) | {name: value for name, value in news.items() if value}
        if call.get("status") not in ("completed", "failed"):
            self._calls[news["toolCallId"]] = call
        return call

    async def session_update(self, **_: Any) -> None:
        """`observe` has seen it."""

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        call = self._merged(tool_call.model_dump(mode="json", by_alias=True, exclude_none=True))
        reason = "The attempt is being stopped." if self.cancelled.is_set() else refusal(self._rules, call)
        # "Always" would keep the agent from asking about the next file.
        kinds = ("reject_once", "reject_always") if reason else ("allow_once", "allow_always")
        chosen = next((option for kind in kinds for option in options if option.kind == kind), None)
        reason = reason or (None if chosen else "It could not be allowed.")
        _emit("permission", call=call["toolCallId"], title=call.get("title"), refusal=reason)
        if chosen is None or self.cancelled.is_set():
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)


async def _greet(link: ClientSideConnection) -> schema.InitializeResponse:
    about_us = schema.Implementation(name="agent-reconciler", version=__version__)
    hello = await link.initialize(protocol_version=_VERSION, client_info=about_us)
    if hello.protocol_version != _VERSION:
        raise Unusable(f"it speaks version {hello.protocol_version} of the protocol, and we speak {_VERSION}")
    return hello


async def _open(
    link: ClientSideConnection, client: _Client, able: schema.AgentCapabilities, options: argparse.Namespace
) -> str:
    """Gives the session's id."""
    session = options.resume
    if not session:
        opened = await link.new_session(cwd=os.getcwd(), mcp_servers=[])
        session = opened.session_id
    elif able.session_capabilities and able.session_capabilities.resume is not None:
        opened = await link.resume_session(cwd=os.getcwd(), session_id=session, mcp_servers=[])
    elif able.load_session:
        opened = await link.load_session(cwd=os.getcwd(), session_id=session, mcp_servers=[])
        seen = -1
        while seen != client.updates:  # The replay can go on after the answer.
            seen = client.updates
            await asyncio.sleep(_REPLAY_QUIET_S)
    else:
        raise Unusable("it cannot resume a session")
    if opened.modes and options.mode in (mode.id for mode in opened.modes.available_modes):
        await link.set_session_mode(session_id=session, mode_id=options.mode)
    if options.model:
        choice = next((option for option in opened.config_options or () if option.category == "model"), None)
        if choice is None:
            raise Unusable("it offers no choice of model over ACP; name the model in the team's `args` instead")
        await link.set_config_option(config_id=choice.id, session_id=session, value=options.model)
    return session


async def _converse(link: ClientSideConnection, client: _Client, options: argparse.Namespace, prompt: str) -> int:
    try:
        hello = await _greet(link)
        agent = hello.agent_info or schema.Implementation(name="", version="")
        if options.greet:
            print(f"{agent.name} {agent.version}".strip() or "it speaks ACP", flush=True)
            return 0
        client.session = await _open(link, client, hello.agent_capabilities or schema.AgentCapabilities(), options)
        _emit("session", session=client.session, agent=agent.name)
        text = schema.TextContentBlock(type="text", text=prompt)
        answer = await link.prompt(session_id=client.session, prompt=[text])
    except acp.RequestError as error:
        _emit("error", code=error.code, message=f"{error} {json.dumps(error.data) if error.data else ''}".strip())
    except (Unusable, ValueError) as error:
        _emit("error", message=str(error))
    except ConnectionError:
        pass  # The agent has gone, and its exit code and its last words on stderr say why.
    else:
        _emit("result", **answer.model_dump(mode="json", by_alias=True, exclude_none=True))
        return 0
    return 1


async def _end(agent: asyncio.subprocess.Process) -> None:
    """The supervisor ends one that does not go when its input closes."""
    if agent.stdin:
        agent.stdin.close()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(agent.wait(), _EXIT_WAIT_S)


async def _run(options: argparse.Namespace, rules: dict[str, Any] | None, prompt: str) -> int:
    client, pipe = _Client(rules), asyncio.subprocess.PIPE
    for number in (signal.SIGWINCH, signal.SIGTERM):  # The first is the supervisor's warning of the second.
        asyncio.get_running_loop().add_signal_handler(number, client.cancelled.set)
    try:
        agent = await asyncio.create_subprocess_exec(*options.command, stdin=pipe, stdout=pipe, limit=_LINE_BYTES_MAX)
    except OSError as error:
        print(f"{options.command[0]}: {error.strerror}", file=sys.stderr)
        return 127  # As a shell would.
    link = acp.connect_to_agent(
        cast(acp.Client, client), agent.stdin, agent.stdout, use_unstable_protocol=True, observers=[client.observe]
    )
    turn = asyncio.create_task(_converse(link, client, options, prompt))
    await asyncio.wait([turn, asyncio.create_task(client.cancelled.wait())], return_when=asyncio.FIRST_COMPLETED)
    if client.session and not turn.done():
        with contextlib.suppress(ConnectionError):
            await link.cancel(session_id=client.session)
        await asyncio.wait([turn], timeout=_CANCEL_WAIT_S)
    await _end(agent)
    if client.cancelled.is_set():
        return 128 + signal.SIGTERM
    code = agent.returncode or 1
    return turn.result() and (128 - code if code < 0 else code)


def take_turn(argv: list[str]) -> None:
    parser = argparse.ArgumentParser()
    for name in ("--resume", "--mode", "--model"):
        parser.add_argument(name)
    parser.add_argument("--greet", action="store_true", help="only agree on the protocol, and print the agent's name")
    parser.add_argument("command", nargs="+")
    options, rules = parser.parse_args(argv), None
    if path := os.environ.get("RECONCILE_SCOPE"):
        with open(path, "rb") as file:
            rules = json.load(file)
    logging.disable()  # The SDK prints a traceback for each notification that it does not know.
    prompt = sys.stdin.buffer.read().decode(errors="replace")
    # Closing the loop would wait for the pipes, which the agent's children may still hold.
    os._exit(asyncio.new_event_loop().run_until_complete(_run(options, rules, prompt)))
