"""Just enough of four model APIs: read a request's tools and last result, and stream one turn."""

import json


def texts(content):
    """The text of a tool result, whether it is a string or blocks. Media is left out."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if "text" in block)


class AnthropicMessages:
    def tools(self, request):
        return [tool["name"] for tool in request.get("tools", [])]

    def result(self, request, call_id):
        blocks = (
            block for turn in request["messages"] for block in turn["content"] if isinstance(block, dict)
        )
        return next(texts(block["content"]) for block in blocks if block.get("tool_use_id") == call_id)

    def call(self, call_id, name, arguments):
        block = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        return self._turn(block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, call_id)

    def say(self, text):
        return self._turn({"type": "text", "text": ""}, {"type": "text_delta", "text": text})

    def _turn(self, block, delta, call_id=""):
        usage = {"input_tokens": 10, "output_tokens": 10}
        message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "mock"}
        stop = {"stop_reason": "tool_use" if call_id else "end_turn"}
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]


class OpenAiResponses:
    def tools(self, request):
        offers = [request, *request["input"]]  # a search adds the tools that it found to the input
        return [
            f"{tool['name']}__{inner['name']}" if inner else tool.get("name", tool["type"])
            for offer in offers
            for tool in offer.get("tools", [])
            for inner in tool.get("tools", [None])
        ]

    def result(self, request, call_id):
        return next(
            texts(item.get("output", ""))
            for item in reversed(request["input"])
            if item.get("call_id") == call_id
        )

    def call(self, call_id, name, arguments):
        if name == "exec":
            return self._turn(
                {"type": "custom_tool_call", "call_id": call_id, "name": name, "input": arguments}
            )
        if name == "tool_search":
            search = {"type": "tool_search_call", "call_id": call_id, "execution": "client"}
            return self._turn({**search, "arguments": arguments})
        namespace, _, name = name.rpartition("__")
        item = {"type": "function_call", "call_id": call_id, "name": name, "namespace": namespace}
        return self._turn({**item, "arguments": json.dumps(arguments)})

    def say(self, text):
        content = [{"type": "output_text", "text": text}]
        return self._turn({"type": "message", "role": "assistant", "content": content})

    def _turn(self, item):
        usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
        return [
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "response", "usage": usage}},
        ]


class OpenAiChat:
    def tools(self, request):
        return [tool["function"]["name"] for tool in request.get("tools", [])]

    def result(self, request, call_id):
        return next(
            texts(turn["content"]) for turn in request["messages"] if turn.get("tool_call_id") == call_id
        )

    def call(self, call_id, name, arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": call_id, "type": "function", "function": function}
        return self._turn({"tool_calls": [call]}, "tool_calls")

    def say(self, text):
        return self._turn({"content": text}, "stop")

    def _turn(self, delta, reason):
        usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
        return [
            {"id": "chat", "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {"id": "chat", "choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
        ]


class GeminiContent:
    def tools(self, request):
        return [
            tool["name"]
            for group in request.get("tools", [])
            for tool in group.get("functionDeclarations", [])
        ]

    def result(self, request, call_id):
        parts = (part for turn in reversed(request["contents"]) for part in turn["parts"])
        response = next(part["functionResponse"]["response"] for part in parts if "functionResponse" in part)
        return "\n".join(map(str, response.values()))

    def call(self, call_id, name, arguments):
        return self._turn({"functionCall": {"id": call_id, "name": name, "args": arguments}})

    def say(self, text):
        return self._turn({"text": text})

    def _turn(self, part):
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 10, "totalTokenCount": 20}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return [{"candidates": [candidate], "usageMetadata": usage}]
