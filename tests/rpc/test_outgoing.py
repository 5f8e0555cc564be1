import pytest

from mcp_guard.rpc import outgoing
from mcp_guard.rpc.outgoing import Pager, Requester
from mcp_guard.wire import codec
from mcp_guard.wire.message import Failure, error_response, request, response


def read(pages):
    """`pages` gives the next cursor for each cursor, and refuses any other. Returns those that were read."""
    sent, seen, ends = [], [], []
    requester = Requester(sent.append)
    pager = Pager(
        requester.ask,
        "x/list",
        lambda page: seen.append(codec.get(page.result, "at")),
        lambda: ends.append(1),
    )
    pager.start({"era": 1})
    for asked in sent:
        assert asked.param("era") == 1
        if (cursor := asked.param("cursor")) in pages:
            requester.take(response(asked.id, {"at": cursor, "nextCursor": pages[cursor]}))
        else:
            requester.take(error_response(asked.id, -32602, "bad cursor"))
    assert ends == [1]
    return seen, pager.problem


@pytest.mark.parametrize(
    ("pages", "seen", "problem"),
    [
        ({None: None}, [None], None),
        ({None: 7}, [None], None),
        ({None: "", "": "b", "b": None}, [None, "", "b"], None),
        ({None: "", "": ""}, [None, ""], None),
        ({None: "a", "a": "", "": "a"}, [None, "a", ""], None),
        ({None: ""}, [None], None),
        ({None: "a"}, [None], "failed"),
        ({None: "", "": "b"}, [None, ""], "failed"),
        ({None: "a", "a": "a"}, [None, "a"], "never ends: it gives the same cursor again"),
    ],
)
def test_where_a_list_ends(pages, seen, problem):
    assert read(pages) == (seen, problem)


def test_a_list_without_end_is_cut_off(monkeypatch):
    monkeypatch.setattr(outgoing, "MAX_PAGES", 3)
    seen, problem = read({None: "0"} | {str(number): str(number + 1) for number in range(9)})
    assert (seen, problem) == ([None, "0", "1"], "is longer than 3 pages or 32 MiB")


def test_an_answer_is_taken_once_and_a_request_with_its_id_is_no_answer():
    answers = []
    requester = Requester(lambda _: None)
    sent_id = requester.ask("ping", None, answers.append)
    arrivals = [request(sent_id, "ping"), response(sent_id, {}), response(sent_id, {})]
    assert [requester.take(arrival) for arrival in arrivals] == [False, True, False]
    assert answers == [arrivals[1]]


def test_a_lost_answer_is_an_error_that_gives_the_reason():
    answers = []
    requester = Requester(lambda _: None)
    requester.take(Failure("it is too large", requester.ask("ping", None, answers.append)))
    assert answers[0].error("message") == "it is too large"


def test_a_forwarded_request_keeps_its_id_unless_another_has_it():
    requester = Requester(lambda _: None)
    first, second = (requester.forward(request(1, "ping"), print) for _ in range(2))
    assert first == 1 != second
