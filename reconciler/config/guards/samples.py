"""Tells a sample password from a secret one.

Tests, READMEs and Compose files are full of `testpassword1` and `postgres:postgres@localhost`. Such a value is known
to everybody, so there is nothing to leak. A value counts as a sample only if every part of it is accounted for: one
random-looking part, as in `test_9fK2mQx7`, makes it a secret again.
"""

import re

_MARKERS = (
    "test tests testing fake dummy sample example demo mock stub fixture bogus wrong invalid incorrect insecure "
    "notreal real placeholder"
)
_STOCK = (
    "password passw0rd p@ssword p@ssw0rd pa55word passwd pass pwd pw secret s3cret s3cr3t key token api jwt "
    "admin root user guest default local dev development ci db my the a new old other another some any very super "
    "top not so valid correct good bad weak strong secure short long change changeit me this letmein qwerty asdf abc "
    "abcd abcdef xyz foo bar baz postgres postgresql pg mysql mariadb mongo mongodb redis rabbitmq minio elastic "
    "neo4j keycloak grafana airflow oracle sa docker app horse battery staple "
    "qwer welcome hash hashed plain initial temp current updated reset alice bob john jane doe "
    "whatever something anything different same mismatch unused irrelevant ignored wordpress tiger "
    "1q2w3e 1q2w3e4r a1b2c3 a1b2c3d4 0123456789"
)
_COUNTING = ["1234567890"[:length] for length in range(3, 11)]
_PARTS = sorted([*_MARKERS.split(), *_STOCK.split(), *_COUNTING, "456", "789"], key=len, reverse=True)
_ALL_STOCK = rf"(?>{'|'.join(_PARTS)}|0{{3,}}|1{{4,}}|[0-9]{{1,2}}(?![0-9])|[-_.!@#$])++"
_PLAIN_WORD = r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}|[0-9]{1,4}|0?12345(?:6(?:7(?:8(?:90?)?)?)?)?"
_CALLS_ITSELF_ONE = (
    rf"(?:^|[-_.])(?:{'|'.join(_MARKERS.split())}|change[-_](?:(?:me|this)[-_])?in[-_]prod\w*)(?:$|[-_.])"
)
_LOCAL_HOST = r"(?i)[\w-]+|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\]|host\.docker\.internal|(?:.+\.)?(?:localhost|test|invalid|example(?:\.(?:com|net|org))?)"  # noqa: E501


def is_sample(value: str) -> bool:
    """Whether it is made of stock words alone, or is a plain phrase that calls itself a test."""
    if re.fullmatch(_ALL_STOCK, value.lower()):
        return True
    words = re.split(r"[-_.]", value.rstrip("!"))
    is_plain = all(re.fullmatch(_PLAIN_WORD, word) for word in words)
    return is_plain and bool(re.search(_CALLS_ITSELF_ONE, value.rstrip("!").lower()))


def is_sample_login(user: str, password: str, host: str) -> bool:
    """Whether a URL's login is only an example.

    Even a stock password is a secret beside a server that others can reach.
    """
    return bool(re.fullmatch(_LOCAL_HOST, host)) and (password == user or is_sample(password))


def is_sample_header(text: str) -> bool:
    return text.startswith("Bearer ") and is_sample(text.removeprefix("Bearer ").rstrip("."))


def is_local_word(value: str, line: str) -> bool:
    """A plain word on a line about this very machine, as in `PGPASSWORD=shop psql -h localhost shop`."""
    return bool(re.fullmatch("[a-z]{1,12}", value) and re.search(r"\blocalhost\b|\b127\.0\.0\.1\b", line))
