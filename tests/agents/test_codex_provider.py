"""A key goes to the address that it belongs with, and to no other. Nothing is dialled here."""

import json
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest

from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.launch import build_launch
from reconciler.config.settings import TeamSettings
from reconciler.sandbox.strict.preconditions import checked_access
from reconciler.tasks.model.attempt_spec import AttemptSpec

OPENAI, THEIRS, OTHER = "https://api.openai.com/v1", "https://theirs.test/v1", "https://other.test/v1"
CHATGPT = "https://chatgpt.com/backend-api/codex"
PAIR = {"OPENAI_BASE_URL": THEIRS, "OPENAI_API_KEY": "their-key"}
LOGIN = {"auth.json": '{"tokens": {"access_token": "login"}}'}
SAVED = {"auth.json": '{"OPENAI_API_KEY": "saved-key"}'}


def provider(lines):
    return f'model_provider = "p"\n[model_providers.p]\n{lines}'


def operator(variables, files=()):
    (folder := Path.home() / ".codex").mkdir()
    for name, text in dict(files).items():
        (folder / name).write_text(text)
    return {"HOME": str(Path.home()), **variables}


def launch(environment, **spec):
    paths = AttemptPaths(**{name: Path.home() / name for name in AttemptPaths.__struct_fields__})
    return build_launch(AttemptSpec(task="t", attempt=1, timeout_s=1, grace_s=1, **spec), paths, environment)


@pytest.mark.parametrize(
    ("variables", "files", "address", "key"),
    [
        (PAIR, {}, THEIRS, "their-key"),
        (PAIR, LOGIN, THEIRS, "their-key"),
        (PAIR, SAVED, THEIRS, "their-key"),
        ({"OPENAI_BASE_URL": THEIRS}, SAVED, THEIRS, "saved-key"),
        ({"OPENAI_BASE_URL": THEIRS}, LOGIN, CHATGPT, ""),
        ({"OPENAI_BASE_URL": OPENAI, "OPENAI_API_KEY": "own-key"}, LOGIN, CHATGPT, ""),
        ({"OPENAI_API_KEY": "own-key"}, {}, OPENAI, "own-key"),
        ({"OPENAI_API_KEY": "own-key"}, LOGIN, CHATGPT, ""),
        (PAIR, {"config.toml": f'openai_base_url = "{OPENAI}"'} | SAVED, OPENAI, "saved-key"),
        (PAIR | {"K": "other-key"}, {"config.toml": provider(f'base_url="{OTHER}"\nenv_key="K"')}, OTHER, "other-key"),
        (
            PAIR | {"K": "other-key"},
            {"a.config.toml": provider(f'base_url="{OTHER}"\nenv_key="K"')},
            OTHER,
            "other-key",
        ),
    ],
)
def test_where_the_gateway_sends_which_key(variables, files, address, key):
    [access] = checked_access(
        TeamSettings(agent="codex", slots=1, sandbox="strict", args=("--profile=a",)), operator(variables, files)
    )

    assert (access.upstream, access.key) == (address, key)


@pytest.mark.parametrize(
    "settings",
    [
        f'openai_base_url = "{OPENAI}"',
        provider('env_key = "OPENAI_API_KEY"'),
        provider(f'base_url = "{OPENAI}"\nrequires_openai_auth = true'),
    ],
)
def test_a_codex_that_is_set_to_ask_openai_does_not_get_another_providers_key(settings):
    environment = operator(PAIR, {"config.toml": settings})

    assert "their-key" not in launch(environment, agent="codex").env.values()
    assert [
        access.key for access in checked_access(TeamSettings(agent="codex", slots=1, sandbox="strict"), environment)
    ] == [""]


def test_a_chatgpt_login_is_not_sent_to_the_address():
    assert THEIRS not in " ".join(launch(operator({"OPENAI_BASE_URL": THEIRS}, LOGIN), agent="codex").argv)


def test_the_acp_adapter_gets_the_settings_that_codex_gets_and_keeps_the_operators():
    environment = operator(PAIR | {"CODEX_CONFIG": '{"model": "m"}'})
    options = (text for flag, text in pairwise(launch(environment, agent="codex").argv) if flag == "-c")
    native = tomllib.loads("\n".join(options))

    given = launch(environment, agent="acp", command=("codex-acp",), env=("CODEX_CONFIG",)).env["CODEX_CONFIG"]

    settings = json.loads(given)
    assert settings.pop("model") == "m"
    assert settings.items() <= native.items()
    assert settings["model_providers"][settings["model_provider"]]["base_url"] == THEIRS


@pytest.mark.parametrize(
    ("key", "address"),
    [
        ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"),
        ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    ],
)
def test_any_agent_that_gets_a_key_gets_its_address(key, address):
    environment = {key: "their-key", address: THEIRS}

    assert launch(environment, command=("agent",), env=(key,)).env[address] == THEIRS
    assert address not in launch(environment, command=("agent",)).env
