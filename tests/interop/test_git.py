"""Every real client against the git server, directly and through the guard."""

import pytest

from tests.interop.programs import commit_all, git
from tests.support.raw_server import log_text
from tests.support.side_by_side import CAP, check_clipped, check_listing, next_call, side_by_side
from tests.support.wire_client import prefix_shown, text_bytes, texts

pytestmark = pytest.mark.interop


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A small change is staged, and a large one is not."""
    folder = tmp_path_factory.mktemp("repository")
    (folder / "small.txt").write_text("before\n")
    (folder / "large.log").write_text(log_text(1_500_000))
    commit_all(folder)
    (folder / "small.txt").write_text("after\n")
    git(folder, "add", "small.txt")
    (folder / "large.log").write_text(log_text(1_500_000).upper())
    return str(folder)


@pytest.fixture(scope="module")
def pair(connect, git_server, repository):
    with side_by_side(connect, [*git_server, "--repository", repository], "--keep", "head") as pair:
        yield pair


def test_the_client_meets_the_server_and_its_tools(pair):
    assert "git" in pair.same(lambda client: client.greeting)["serverInfo"]["name"]
    check_listing(pair)


def test_ordinary_calls_are_untouched(pair, repository):
    assert "large.log" in texts(pair.same_call("git_status", repo_path=repository))[0]
    assert "+after" in texts(pair.same_call("git_diff_staged", repo_path=repository))[0]
    log = pair.same_call("git_log", repo_path=repository, max_count=1, start_timestamp=None)
    assert "Add everything" in texts(log)[0]
    assert "nowhere" in str(pair.same_call("git_show", repo_path=repository, revision="nowhere"))


def test_a_large_diff_is_clipped_and_the_next_call_continues_it(pair, repository):
    (whole,) = texts(pair.direct.call("git_diff_unstaged", repo_path=repository))
    assert len(whole) > 3_000_000
    result = pair.guarded.call("git_diff_unstaged", repo_path=repository)
    tool, arguments = next_call(check_clipped(result))
    assert text_bytes(result) >= CAP * 0.9
    page = texts(pair.guarded.call(tool, **arguments))[0]
    assert page
    assert whole.startswith(prefix_shown(result) + page)
