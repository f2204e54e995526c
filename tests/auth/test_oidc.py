"""Tokens from an issuer that runs on loopback, and what happens when it changes its keys or is away."""

import base64
import json
import time

import jwt
import pytest

from armada_py import AuthenticationError, UnavailableError
from armada_py.server.auth import issuer as key_source
from armada_py.server.auth.oidc import Verifier
from armada_py.server.auth.settings import Oidc
from tests.auth.issuer import AUDIENCE, issuing
from tests.waiting import eventually


@pytest.fixture
def own_issuer():
    with issuing() as running:
        yield running


def verifier(issuer, **settings):
    return Verifier(Oidc(issuer.url, AUDIENCE, **settings))


def with_part(token, index, value):
    parts = token.split(".")
    parts[index] = base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")
    return ".".join(parts)


def test_a_server_takes_the_user_and_groups_from_a_token(door, issuer):
    who = door.who(f"Bearer {issuer.token(groups=['support'], aud=['other', AUDIENCE])}")
    assert (who.user, who.groups, who.permissions) == ("olga", ["everyone", "support"], ["cancel_any_jobs"])


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"exp": 1}, "has expired"),
        ({"nbf": 2**33}, "is not valid yet"),
        ({"aud": "other"}, "is for another audience"),
        ({"iss": "http://127.0.0.1"}, "is from another issuer"),
        ({"exp": None}, 'lacks the claim "exp"'),
        ({"aud": None}, 'lacks the claim "aud"'),
        ({"exp": "never"}, "is malformed"),
        ({"sub": None}, 'has no usable name in the claim "sub"'),
        ({"sub": "anonymous"}, "has no usable name"),
        ({"sub": "two\nlines"}, "has no usable name"),
    ],
)
def test_a_wrong_claim_is_named(door, issuer, claims, cause):
    with pytest.raises(AuthenticationError, match=f"^the OIDC token {cause}"):
        door.who(f"Bearer {issuer.token(**claims)}")


def test_only_the_issuers_own_signature_counts(door, issuer):
    good = issuer.token()
    claims = jwt.decode(good, options={"verify_signature": False})
    issuer.add_key("unpublished", publish=False)
    wrong = [
        issuer.token("unpublished", {"kid": "first"}),
        issuer.token("unpublished", {}),
        with_part(good, 1, claims | {"sub": "root"}),
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, issuer.published[0]["x"], "HS256", {"kid": "first"}),
        *(with_part(good, 0, {"alg": each, "kid": "first"}) for each in ("RS256", "ES384", "EdDSA", ["ES256"], None)),
        with_part(good, 0, {"alg": "ES256", "kid": {}}),
        with_part(good, 0, []),
        "..",
    ]
    for token in wrong:
        with pytest.raises(AuthenticationError, match=r"^the OIDC token is not"):
            door.who(f"Bearer {token}")


async def test_each_family_of_keys_serves_with_or_without_a_key_id(own_issuer):
    for algorithm in ("RS256", "EdDSA"):
        own_issuer.add_key(algorithm, algorithm)
    own_issuer.published.insert(0, {"kty": "unheard of"})
    check = verifier(own_issuer)
    for key in own_issuer.keys:
        for header in (None, {}):
            assert await check.verify(own_issuer.token(key, header, iat=int(time.time()) + 30)) == ("olga", [])
    assert own_issuer.requests == 2


async def test_the_settings_choose_the_claims(own_issuer):
    check = verifier(own_issuer, user_claim="email", groups_claim="realm.roles")
    token = own_issuer.token(email="o@example.org", realm={"roles": ["a", 7]})
    assert await check.verify(token) == ("o@example.org", ["a"])
    assert (await check.verify(own_issuer.token(email="o", **{"realm.roles": "b"})))[1] == ["b"]
    with pytest.raises(AuthenticationError, match="has not verified"):
        await check.verify(own_issuer.token(email="o@example.org", email_verified=False))


async def test_a_new_key_is_fetched_a_withdrawn_one_lapses_and_the_issuer_is_not_flooded(own_issuer, monkeypatch):
    check, old = verifier(own_issuer), own_issuer.token()
    monkeypatch.setattr(key_source, "RETRY_AFTER_S", 3600)
    await check.verify(old)
    own_issuer.add_key("second")
    with pytest.raises(AuthenticationError):
        await check.verify(own_issuer.token("second"))
    assert own_issuer.requests == 2
    monkeypatch.setattr(key_source, "RETRY_AFTER_S", 0)
    await check.verify(own_issuer.token("second"))
    del own_issuer.published[0]
    monkeypatch.setattr(key_source, "REFRESH_AFTER_S", 0)
    await check.verify(old)  # It does not wait for the fetch that it starts.
    await eventually(lambda: not check._issuer._fetching)
    with pytest.raises(AuthenticationError):
        await check.verify(old)


async def test_known_keys_serve_for_a_while_when_the_issuer_is_away(own_issuer, monkeypatch):
    check, token = verifier(own_issuer), own_issuer.token()
    await check.verify(token)
    own_issuer.status = 503
    monkeypatch.setattr(key_source, "RETRY_AFTER_S", 0)
    monkeypatch.setattr(key_source, "REFRESH_AFTER_S", 0)
    await check.verify(token)
    await eventually(lambda: not check._issuer._fetching)
    await check.verify(token)
    monkeypatch.setattr(key_source, "USABLE_FOR_S", 0)
    with pytest.raises(UnavailableError):
        await check.verify(token)


@pytest.mark.parametrize(
    ("status", "discovery", "cause"),
    [
        (200, {"issuer": "http://127.0.0.1/other"}, "it calls itself"),
        (200, {"jwks_uri": "unheard-of:keys"}, "which is not https"),
        (200, {"jwks_uri": None}, "jwks_uri"),
        (302, {}, "302"),
    ],
)
async def test_a_wrong_discovery_document_is_not_followed(own_issuer, capsys, status, discovery, cause):
    own_issuer.status, own_issuer.discovery = status, own_issuer.discovery | discovery
    with pytest.raises(UnavailableError, match="cannot fetch the keys"):
        await verifier(own_issuer).verify(own_issuer.token())
    assert cause in capsys.readouterr().err
    assert own_issuer.requests == 1
