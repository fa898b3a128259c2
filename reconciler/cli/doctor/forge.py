"""Whether the forge takes our token, and lets it do what we need. Nothing is written there."""

from collections.abc import Iterator

from reconciler.cli.doctor import Diagnosis
from reconciler.store.context import Context

_ONLY_ACTIONS = "read the checks of apps other than Actions"


def check(context: Context) -> Iterator[Diagnosis]:
    if (settings := context.settings.forge) is None:
        return
    from reconciler.integrations.forge.client import ForgeError  # It brings httpx.
    from reconciler.integrations.forge.connect import connect, trust_in

    forge, name = connect(context, settings), settings.token_env
    try:
        login, missing = forge.login() or "an app", forge.missing_rights(context.settings.repository.branch)
        trust_in(forge, settings)(settings.repository.partition("/")[0])
    except ForgeError as error:
        fixes = {
            None: "Check forge.url, and that the server is up",
            401: f"Put a valid token in {name}",
            403: forge.rights_advice,
        }
        otherwise = f"Check forge.url, forge.repository, repository.branch and the rights of the token in {name}"
        yield Diagnosis("forge", "error", str(error), fixes.get(error.status, otherwise))
        return
    finally:
        forge.close()
    if missing == [_ONLY_ACTIONS]:
        yield Diagnosis("forge", "warning", f"the token in {name} cannot {missing[0]}", "A classic token can")
    elif missing:
        yield Diagnosis(
            "forge", "error", f"the token of {login} in {name} cannot {', or '.join(missing)}", forge.rights_advice
        )
    else:
        yield Diagnosis(
            "forge", "ok", f"the token in {name} is that of {login}, who may write to {settings.repository}"
        )
    if not context.settings.env_file:
        detail = f"{name} comes from this shell, and a timer's ticks will not have it"
        yield Diagnosis("forge", "warning", detail, "Put it in a file, and name that file as env_file")
