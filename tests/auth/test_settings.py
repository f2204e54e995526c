"""The `auth` section, and passwords' hashes."""

import asyncio

import pytest

from armada_py import InvalidInputError, UnavailableError
from armada_py.cli.settings import settings_from
from armada_py.server.auth import passwords
from tests.commands import armada
from tests.docs import blocks

HASH = f"scrypt1:{'1' * 32}:{'2' * 64}"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, **flags):
        (tmp_path / "c.yaml").write_text(content)
        return settings_from("c.yaml", flags)

    return load


def test_the_manuals_examples_load(load):
    sections = [load(block).auth for block in blocks("docs/security.md", "yaml") if "auth:" in block]
    assert [each.oidc.audience for each in sections if each.oidc] == ["armada"]
    assert [each.anonymous for each in sections if each.anonymous] == [("watch_all_events",)]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("users: {a: {passwordHash: hunter2}}", "auth.users.a.passwordHash: it is not a hash"),
        ("users: {a: {password: hunter2}}", "auth.users.a"),
        ("users: {a: hunter2}", "auth.users.a"),
        ("users: hunter2", "auth.users"),
        ("users: [a:hunter2]", "auth.users"),
        (f"users: {{anonymous: {{passwordHash: '{HASH}'}}}}", "auth.users.anonymous: "),
        ("permissions: {cancel_any_job: [a]}", "auth.permissions.cancel_any_job: "),
        ("permissions: {admin: ['']}", "auth.permissions.admin[0]: must not be empty"),
        ("anonymous: [watch]", 'auth.anonymous: "watch" is not a global permission'),
        ("oidc: {issuer: 'http://login.invalid', audience: a}", "auth.oidc.issuer: it must be an https:// URL"),
        ("oidc: {issuer: 'https://a:hunter2@login.invalid', audience: a}", "auth.oidc.issuer: "),
        ("oidc: {issuer: 'https://login.invalid'}", 'auth.oidc: "audience" is missing'),
    ],
)
def test_a_wrong_setting_is_named_and_no_password_is_shown(load, section, message):
    with pytest.raises(InvalidInputError) as error:
        load(f"auth:\n  {section}\n")
    assert str(error.value).startswith(f"c.yaml:2: {message}")
    assert "hunter2" not in str(error.value)


def test_a_list_of_no_anonymous_permissions_is_not_all_of_them(load):
    assert load("auth: {anonymous: []}").auth.anonymous == ()


def test_only_saying_so_turns_tls_off_beyond_loopback(load):
    assert load("host: 0.0.0.0\nallowAnonymous: true").uses_tls
    assert not load("host: 0.0.0.0", tls=False).uses_tls


async def test_a_password_from_a_windows_file_fits_its_hash_and_is_hashed_once(monkeypatch):
    stored, check = armada("hash-password", input="\ufeffpäss wort\r\n").stdout.strip(), passwords.Passwords()
    assert await check.fits("päss wort", stored)
    monkeypatch.setattr(passwords, "hash_password", lambda *_: HASH)
    assert await check.fits("päss wort", stored)
    flood = await asyncio.gather(*(check.fits("wrong", stored) for _ in range(40)), return_exceptions=True)
    assert [each if each is False else type(each) for each in flood] == [False] * 32 + [UnavailableError] * 8
