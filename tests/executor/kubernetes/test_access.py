"""A kubeconfig means what it does to kubectl, or is refused. Nothing is connected to."""

import json
import os

import pytest

from armada_py import InvalidInputError
from armada_py.executor.kubernetes.access import find_access


def config(name, server="https://127.0.0.1:1", **user):
    return json.dumps(
        {
            "current-context": name,
            "clusters": [{"name": name, "cluster": {"server": server}}],
            "users": [{"name": name, "user": {"token": name} | user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
    )


@pytest.fixture
def use(tmp_path, monkeypatch):
    def use(*texts):
        paths = [tmp_path / str(number) for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "missing", *paths])))

    return use


async def test_of_several_files_the_first_with_a_current_context_chooses(use):
    use("", config("test"), config("production"))
    assert (await find_access(None)).authorization == "Bearer test"
    assert (await find_access("production")).authorization == "Bearer production"


@pytest.mark.parametrize("server", ["127.0.0.1:1", "https://127.0.0.1:1/"])
async def test_a_server_needs_no_scheme_and_may_end_in_a_slash(use, server):
    use(config("a", server))
    assert (await find_access(None)).url == "https://127.0.0.1:1"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "it has no current context"),
        ("- a", "does not hold a mapping"),
        (config("a", **{"as": "weaker"}), 'user "a" acts as another'),
        (config("a", **{"as-groups": ["weaker"]}), 'user "a" acts as another'),
    ],
)
async def test_what_cannot_be_used_is_refused_in_words(use, text, error):
    use(text)
    with pytest.raises(InvalidInputError, match=f"cannot use the kubeconfig .*{error}"):
        await find_access(None)
