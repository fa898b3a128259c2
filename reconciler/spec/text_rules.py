"""The guards' verdicts on a text, as findings."""

from reconciler.guards.injection import find_injections
from reconciler.guards.secrets import find_secrets
from reconciler.spec.findings import Finding


def secret_findings(text: str, file: str, step: str | None = None) -> list[Finding]:
    advice = "remove it, replace the secret, and pass it in an environment variable"
    return [
        Finding(file, secret.line, step, "secret", "error", f"this line holds a secret ({secret.kind}); {advice}")
        for secret in find_secrets(text)
    ]


def injection_findings(text: str, file: str, step: str | None = None) -> list[Finding]:
    return [
        Finding(
            file,
            found.line,
            step,
            "injection",
            "error" if found.blocks else "warning",
            f"the prompt reads like an injection ({found.rule}, {found.level}); reword it",
        )
        for found in find_injections(text)
    ]
