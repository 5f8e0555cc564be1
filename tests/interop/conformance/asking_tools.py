"""Tools of the stateless era that answer `input_required` until they have been told enough."""

from tests.interop.conformance.parts import form, said, text, tool

PREFIX = "test_input_required_result_"
ROOTS = {"method": "roots/list", "params": {}}
SAMPLING = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": text("Say something.")}], "maxTokens": 100},
}


def question(**field_types):
    params = {"message": "Fill this in.", "requestedSchema": form(**field_types)}
    return {"method": "elicitation/create", "params": params}


def input_required(requests, state=None):
    return {"resultType": "input_required", "inputRequests": requests} | (
        {"requestState": state} if state else {}
    )


def asking(name, *rounds, stateful=False):
    """The state is the round's number, which the SDK seals, so that a changed one is refused."""

    @tool(name)
    async def handler(context, params):
        responses, done = params.input_responses or {}, int(params.request_state or 0)
        if rounds[done].keys() <= responses.keys():
            done += 1
        if done < len(rounds):
            return input_required(rounds[done], str(done) if stateful else None)
        return said(f"{'state-ok ' if params.request_state else ''}{responses}")


NAME, CONFIRM = question(name="string"), {"confirm": question(ok="boolean")}

asking("test_streaming_elicitation", {"user_name": NAME})
asking(PREFIX + "elicitation", {"user_name": NAME})
asking(PREFIX + "sampling", {"capital_question": SAMPLING})
asking(PREFIX + "list_roots", {"client_roots": ROOTS})
asking(PREFIX + "request_state", CONFIRM, stateful=True)
asking(PREFIX + "tampered_state", CONFIRM, stateful=True)
asking(PREFIX + "multi_round", {"step1": NAME}, {"step2": question(color="string")}, stateful=True)
asking(
    PREFIX + "multiple_inputs",
    {"user_name": NAME, "greeting": SAMPLING, "client_roots": ROOTS},
    stateful=True,
)


@tool(PREFIX + "capabilities")
async def ask_what_the_client_can_answer(context, params):
    declared = context.session.client_capabilities
    requests = {"sampling": SAMPLING, "elicitation": NAME, "roots": ROOTS}
    possible = {kind: request for kind, request in requests.items() if getattr(declared, kind) is not None}
    return input_required(possible) if possible and not params.input_responses else said("that is all")
