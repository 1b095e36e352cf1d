import base64
import html
import json
import shlex
import string
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_results import finding, http_exchange, saying
from mcp_layers.model.problem import clip
from mcp_layers.model.redaction import MASK, Redactor
from mcp_layers.model.result import Evidence

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

# Whatever an echo does to the rest of a secret, its core stays as it is, so a test can look for that.
CORE = "k9Zq7Xw2"
edges = st.text(string.ascii_letters + string.digits + string.punctuation + " é密", max_size=8)
secrets = st.builds(lambda head, tail: f"x{head}{CORE}{tail}x", edges, edges)
surroundings = st.text(max_size=20).filter(lambda text: CORE not in text)
ECHOES = [str, json.dumps, repr, ascii, quote, quote_plus, html.escape, shlex.quote, lambda text: repr(text.encode())]


def knowing(**values):
    redactor = Redactor()
    redactor.learn(values)
    return redactor


@pytest.mark.slow
@seeded
@given(secrets, st.sampled_from(ECHOES), st.sampled_from([str, json.dumps]), surroundings, surroundings)
def test_a_secret_is_masked_however_it_is_echoed(secret, echo, framing, before, after):
    assert CORE not in knowing(API_TOKEN=secret).text(framing(before + echo(f"got {secret}") + after))


@seeded
@given(secrets, st.integers(0, 40))
def test_a_secret_that_was_cut_is_masked(secret, limit):
    masked = knowing(API_TOKEN=secret).text(clip(f"got {secret} from you", 9 + limit))
    assert masked.startswith(f"got {MASK}")


@pytest.mark.slow
@seeded
@given(secrets, secrets, st.lists(surroundings, min_size=3, max_size=3))
def test_masking_twice_changes_nothing_more(one, other, around):
    redactor = knowing(A_KEY=one, B_KEY=other)
    masked = redactor.text(around[0] + one + around[1] + other + around[2])
    assert CORE not in masked
    assert redactor.text(masked) == masked


@seeded
@given(secrets, st.text(st.characters(exclude_characters="@….")).filter(lambda text: CORE not in text))
def test_other_text_is_left_alone(secret, text):
    assert knowing(API_TOKEN=secret).text(text) == text


@pytest.mark.parametrize(
    "name", ["Authorization", "X-Api-Key", "GITHUB_TOKEN", "PGPASSWORD", "clientSecret", "AWS_SECRET_ACCESS_KEY", "DB_PASS"]
)
def test_names_that_mark_a_secret(name):
    assert knowing(**{name: CORE}).text(f"is {CORE}") == f"is {MASK}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("USE_TOKEN", "true"),
        ("API_KEY", "8080"),
        ("AUTH", "disabled"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("AUTH_MODE", "oauth2-pkce"),
        ("TOKEN_URL", "https://example.com/token"),
        ("SSH_KEY", "/home/me/.ssh/id_ed25519"),
        ("KEYBOARD", "dvorak-intl"),
        ("GIT_AUTHOR", "some-author"),
        ("PWD", "/w/project"),
        ("Idempotency-Key", "order-2024-17"),
        ("CI_COMMIT_MESSAGE", "auth: refresh bearer tokens sooner"),
    ],
)
def test_ordinary_values_are_not_masked(name, value):
    assert knowing(**{name: value}).text(f"is {value}") == f"is {value}"


@pytest.mark.parametrize(
    "values",
    [
        {"X-Custom": f"Bearer {CORE}"},
        {"Authorization": "Basic " + base64.b64encode(f"me:{CORE}".encode()).decode()},
        {"Cookie": f"theme=dark; sid={CORE}"},
        {"DATABASE_URL": f"postgres://me:{CORE}@db/app"},
        {"REMOTE": f"https://{CORE}@example.com/repo"},
        {"ENDPOINT": f"https://example.com/mcp?page=1&api_key={CORE}"},
        {"CONNECTION": f"Server=db;Password={CORE};Port=1"},
        {"OPTIONS": f"user=me,token={CORE},page=1"},
        {"HEADERS": json.dumps({"X-Api-Key": CORE, "Version": "2"})},
    ],
    ids=lambda values: next(iter(values)),
)
def test_the_secret_part_of_a_value_is_masked_by_itself(values):
    assert knowing(**values).text(f"bad token {CORE}!") == f"bad token {MASK}!"


@pytest.mark.parametrize(("form", "secret"), [("{}", f"ghp_{CORE * 3}"), ("https://example.com/s/{}/mcp", CORE * 3)])
def test_a_secret_that_only_its_form_gives_away(form, secret):
    assert knowing(REMOTE=form.format(secret)).text(f"bad {secret}!") == f"bad {MASK}!"


@pytest.mark.parametrize("arguments", [["--api-key", CORE], [f"--token={CORE}"], ["-H", f"Authorization: Bearer {CORE}"]])
def test_secrets_in_a_command(arguments):
    redactor = Redactor()
    redactor.learn_arguments(["server", "--name", "calculator", *arguments])
    assert redactor.text(f"calculator {CORE}") == f"calculator {MASK}"


def test_a_password_in_a_url_is_masked_though_nobody_declared_it():
    assert Redactor().text(f"cannot reach redis://me:{CORE}@cache:6379/0") == f"cannot reach redis://{MASK}@cache:6379/0"


def test_every_text_of_a_finding_and_of_the_facts_is_masked():
    made = saying(f"said {CORE}").targets[0]
    redactor = knowing(TOKEN=CORE)
    # The link to a rule is our own.
    assert CORE not in redactor.record(made.cause).model_dump_json(exclude={"spec"})
    assert CORE not in redactor.record(made.facts).model_dump_json()


def test_a_secret_header_is_masked_whatever_its_value():
    exchange = http_exchange(headers={"Authorization": "abc", "Accept": "*/*"}, reply_headers={"set-cookie": "sid=1"})
    http = Redactor().record(finding(evidence=Evidence(exchanges=[exchange]))).evidence.exchanges[0].http
    assert (http.headers, http.reply_headers) == ({"Authorization": MASK, "Accept": "*/*"}, {"set-cookie": MASK})


def test_a_secret_that_is_one_of_our_words_does_not_change_the_verdict():
    masked = knowing(TOKEN="layer2").record(finding())
    assert (masked.layer, masked.item) == ("layer2", finding().item)
