import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.config.guards import secrets
from reconciler.config.guards.secrets import SECRET_RULES, find_secrets, redact

# Each is put together here, so that no scanner takes this file for a leak.
BODY = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hL"
SECRETS = [
    ("aws-access-key", "AKIA", "IOSFODNN7EXAMPLE", ""),
    ("private-key", "-----BEGIN ENCRYPTED " + "PRIVATE KEY-----\n", BODY, ""),
    ("github-token", "token=ghp_", BODY + "abcd", ""),
    ("gitlab-token", "glpat-", BODY, ""),
    ("model-api-key", "sk-ant-api03-", BODY, ""),
    ("google-api-key", "AIza", BODY + "abc", ""),
    ("slack-token", "xoxb-", BODY, ""),
    ("stripe-key", "sk_live_", BODY, ""),
    ("hugging-face-token", "hf_", BODY + "ab", ""),
    ("pypi-token", "pypi-AgE", BODY * 2, ""),
    ("chat-webhook", "https://hooks.slack.com/services/T0123456/B0123456/", BODY, ""),
    ("npm-token", "npm_", BODY + "abcd", ""),
    ("telegram-bot-token", "bot123456789:", BODY + "abc", "/getMe"),
    ("json-web-token", "eyJ" + BODY + ".eyJ", BODY, "." + BODY),
    ("bearer-token", "Authorization: Bearer ", BODY, ""),
    ("password", "password=", "hunter2", ""),
    ("password", "PGPASSWORD=", "swordfish", " psql"),
    ("password", "password=", "test_9fK2mQx7", ""),
    ("password", "password=", "Summer2024!", ""),
    ("password", "password=", "admin73915", ""),
    ("password", "password=", "contest2winner", ""),
    ("password", "PGPASSWORD=", "k3Jq9zLw", " psql -h localhost"),
    ("password-in-a-url", "postgres://admin:", "admin123", "@db.shop.io/app"),
    ("password-in-a-url", "postgres://app:", "k3Jq9zLw", "@localhost/app"),
    ("github-token", "test token: ghp_", "test" * 9, ""),
    ("password", '{"password": "', "hunter22", '"}'),
    ("password", "[mysql, --password, ", "hunter22", "]"),
    ("password", "비밀번호: ", "hunter22", ""),
    ("token", "aws_secret_access_key = ", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY" + "EXAMPLEKEY", ""),
    ("token", "API_KEY: ", BODY, ""),
    ("password-in-a-url", "postgres://app:", "hunter2", "@db/app"),
]


def test_every_rule_has_a_case():
    assert {rule for rule, *_ in SECRETS} == set(SECRET_RULES)


@pytest.mark.parametrize(("rule", "before", "value", "after"), SECRETS)
def test_a_secret_is_found_once_and_redacted(rule, before, value, after):
    text = f"첫 줄\nuse {before}{value}{after} here\nlast line"
    assert [(found.rule, found.line) for found in find_secrets(text)] == [(rule, 2)]
    assert value not in redact(text)
    assert redact(text).endswith(" here\nlast line")


def test_the_cues_pass_over_no_line_that_holds_a_secret(monkeypatch):
    lines = [f"{before}{value}{after}" for _, before, value, after in SECRETS]
    lines += [f"{prefix}{BODY}{BODY}" for prefix in ("gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "rk_live_")]
    lines += [f"{name}={BODY}" for name in ("PASSWD", "Passphrase", "패스워드", "SECRET", "accountKey", "TOKEN")]
    lines += ["ASIA" + "IOSFODNN7EXAMPLE", f"discord.com/api/webhooks/{'1' * 18}/{BODY}"]
    text = "".join(f"İ \udcff {line}\n{line} {line}\nplain\n" for line in lines) + lines[0]
    with_cues = redact(text)

    monkeypatch.setattr(secrets, "_FOLDED_CUES", [])
    monkeypatch.setattr(secrets, "_WITHOUT_CUES", {*secrets._WITHOUT_CUES, *secrets._CUES})

    assert with_cues == redact(text)
    assert with_cues.count("[redacted]") == 3 * len(lines) + 1


@pytest.mark.parametrize(
    "text",
    [
        "password=$DB_PASSWORD",
        "password={{ params.password }}",
        "password=<your password>",
        "connect(password=db_password)",
        "login(password=newPassword)",
        "password = os.environ['PASSWORD']",
        "password: string",
        "Password: argon2id",
        "Add a --password option",
        "비밀번호: 8자 이상",
        "token_budget: 200000",
        "token_env: TELEGRAM_BOT_TOKEN",
        "api_key=YOUR_API_KEY_123456",
        "postgres://user:password@localhost/db",
        "commit 3f2b2cd0a1b2c3d4e5f60718293a4b5c6d7e8f90",
        "task-sk-or-the-long-name-of-a-branch-2024",
    ],
)
def test_talk_of_secrets_is_none(text):
    assert find_secrets(text) == []
    assert redact(text) == text


@pytest.mark.parametrize(
    "text",
    [
        '{"user": "sam", "password": "testpassword1"}',
        "PGPASSWORD=postgres psql",
        "PGPASSWORD=shop psql -h localhost shop",
        "POSTGRES_PASSWORD=mysecretpassword",
        "MINIO_ROOT_PASSWORD=minioadmin",
        'password = "P@ssw0rd123!"',
        'login(user, password="wrong-password")',
        'login(user, password="whatever")',
        "비밀번호: test1234",
        "비밀번호: 1q2w3e4r!",
        "postgresql://scott:tiger@localhost/test",
        'JWT_SECRET="test-signing-key-for-unit-tests-1"',
        "postgres://postgres:postgres@localhost:5432/shop",
        "postgres://shop:shop@db/shop",
        "amqp://guest:guest@127.0.0.1/",
    ],
)
def test_a_sample_passes_and_is_still_kept_out_of_logs(text):
    assert find_secrets(text) == []
    assert "[redacted]" in redact(text)


@given(st.text(), st.sampled_from(SECRETS), st.text())
def test_no_surrounding_lines_hide_a_secret(above, secret, below):
    _, before, value, after = secret
    text = f"{above}\n{before}{value}{after}\n{below}"
    assert above.count("\n") + 2 in [found.line for found in find_secrets(text)]
    assert value not in redact(text)


@given(st.lists(st.sampled_from([" ", "\n", "=", '"', *("".join(secret[1:]) for secret in SECRETS)])).map(" ".join))
def test_redacted_text_holds_no_secret(text):
    assert find_secrets(redact(text)) == []


@pytest.mark.parametrize(
    ("form", "sample"),
    [
        ('password="{}"', "alice123"),
        ('SECRET_KEY = "{}"', "django-insecure-key-1234567890"),
        ("JWT_SECRET={}", "dev-secret-change-in-production-123"),
        ("Authorization: Bearer {}", "fake-access-token-1234567890"),
    ],
)
def test_one_random_part_makes_a_sample_a_secret(form, sample):
    assert find_secrets(form.format(sample)) == []
    assert find_secrets(form.format(f"{sample}-9fK2mQx7")) != []
