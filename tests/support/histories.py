"""One turn of a conversation with a tool call, in each form that `shrink_history` knows."""

import json

PICTURE = "data:image/png;base64," + "QUJD" * 2000


def chat(number, arguments, output):
    call = {
        "id": f"call_{number}",
        "type": "function",
        "function": {"name": "run", "arguments": json.dumps(arguments)},
    }
    return [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PICTURE}}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"call_{number}", "content": output},
    ]


def responses(number, arguments, output):
    parts = [{"type": "input_text", "text": output}, {"type": "input_image", "image_url": PICTURE}]
    return [
        {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "gAAA" * 2000},
        {
            "type": "function_call",
            "call_id": f"call_{number}",
            "name": "run",
            "arguments": json.dumps(arguments),
        },
        {
            "type": "function_call_output",
            "call_id": f"call_{number}",
            "output": parts if number % 2 else output,
        },
    ]


def anthropic(number, arguments, output):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD" * 2000}}
    blocks = [image, {"type": "text", "text": output, "cache_control": {"type": "ephemeral"}}]
    result = {
        "type": "tool_result",
        "tool_use_id": f"toolu_{number}",
        "content": blocks if number % 2 else output,
    }
    return [
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "hm " * 2000, "signature": "EqQB" * 500},
                {"type": "tool_use", "id": f"toolu_{number}", "name": "run", "input": arguments},
            ],
        },
        {"role": "user", "content": [result, {"type": "text", "text": "go on " * 2000}]},
    ]


FORMS = [chat, responses, anthropic]
