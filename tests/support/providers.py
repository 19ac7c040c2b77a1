"""Local stand-ins for model providers. Each refuses what the real one is documented to refuse."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SIGNATURE = "signed-thinking"


class Refused(Exception):
    def __init__(self, message, code=None, status=400):
        super().__init__(message)
        self.status, self.code = status, code


class Anthropic:
    path, model = "/v1/messages", "anthropic:claude-sonnet-4-5"
    overflow = Refused("prompt is too long: 210000 tokens > 200000 maximum")

    @staticmethod
    def check(body):
        messages = body["messages"]
        for message, following in zip(messages, [*messages[1:], {"content": []}], strict=True):
            used = {block["id"] for block in message["content"] if block["type"] == "tool_use"}
            if used != {block.get("tool_use_id") for block in following["content"]} - {None}:
                raise Refused("each tool_use must have a tool_result in the next message")
            if used and message["content"][0].get("signature") != SIGNATURE:
                raise Refused("a message with tool_use must start with its thinking block")

    @staticmethod
    def reply(text, call, id, stop):
        content = [{"type": "thinking", "thinking": "Hmm.", "signature": SIGNATURE}]
        content += [{"type": "text", "text": text}] if text else []
        content += (
            [{"type": "tool_use", "id": id, "name": call[0], "input": call[1]}] if call else []
        )
        reason = {"cut": "max_tokens", "refusal": "refusal"}.get(
            stop, "tool_use" if call else "end_turn"
        )
        usage = {"input_tokens": 1, "output_tokens": 1}
        return {
            "id": id,
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": content,
            "stop_reason": reason,
            "usage": usage,
        }


class Responses:
    path, model = "/responses", "openai:gpt-5"
    overflow = Refused(
        "Your input exceeds the context window of this model.", "context_length_exceeded"
    )

    @staticmethod
    def check(body):
        items = body["input"]
        ids = [
            {i["call_id"] for i in items if i.get("type") == kind}
            for kind in ("function_call", "function_call_output")
        ]
        if ids[0] != ids[1]:
            raise Refused("No tool output found for a function call.")
        reasoned = {i["id"] for i in items if i.get("encrypted_content") == SIGNATURE}
        if not {f"rs_{id}" for id in ids[0]} <= reasoned:
            raise Refused("A function_call was provided without its required reasoning item.")

    @staticmethod
    def reply(text, call, id, stop):
        output = [
            {"type": "reasoning", "id": f"rs_{id}", "summary": [], "encrypted_content": SIGNATURE}
        ]
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            output.append(
                {
                    "type": "message",
                    "id": f"msg_{id}",
                    "role": "assistant",
                    "status": "completed",
                    "content": content,
                }
            )
        if call:
            output.append(
                {
                    "type": "function_call",
                    "id": f"fc_{id}",
                    "call_id": id,
                    "name": call[0],
                    "arguments": json.dumps(call[1]),
                }
            )
        reason = {"cut": "max_output_tokens", "refusal": "content_filter"}.get(stop)
        ending = (
            {"status": "incomplete", "incomplete_details": {"reason": reason}}
            if reason
            else {"status": "completed"}
        )
        return {
            "id": f"resp_{id}",
            "object": "response",
            "created_at": 1,
            "model": "gpt-5",
            "output": output,
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
        } | ending


class ChatCompletions:
    path, model = "/chat/completions", "openai-chat:local"
    overflow = Refused(
        "This model's maximum context length is 8192 tokens.", "context_length_exceeded"
    )

    @staticmethod
    def check(body):
        called = {
            call["id"] for message in body["messages"] for call in message.get("tool_calls") or []
        }
        if called != {message.get("tool_call_id") for message in body["messages"]} - {None}:
            raise Refused("Each tool call must be followed by a tool message.")

    @staticmethod
    def reply(text, call, id, stop):
        message = {"role": "assistant", "content": text}
        if call:
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            message["tool_calls"] = [{"id": id, "type": "function", "function": function}]
        reason = {"cut": "length", "refusal": "content_filter"}.get(
            stop, "tool_calls" if call else "stop"
        )
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return {
            "id": id,
            "object": "chat.completion",
            "created": 1,
            "model": "local",
            "choices": [choice],
        }


def says(text=None, command=None, read=None, stop=None):
    call = (
        ("run_command", {"command": command}) if command else read and ("read_file", {"path": read})
    )
    return text, call, stop


class Provider(ThreadingHTTPServer):
    """Gives the steps of `script` in turn. A step may also be a `Refused`, "overflow" or "hang"."""

    def __init__(self, protocol):
        super().__init__(("127.0.0.1", 0), Handler)
        self.protocol, self.script, self.requests = protocol, [], []
        self.closing = threading.Event()
        url = f"http://127.0.0.1:{self.server_port}"
        self.variables = {"AGENT_MODEL": protocol.model}
        for prefix in "OPENAI", "ANTHROPIC":
            self.variables |= {f"{prefix}_BASE_URL": url, f"{prefix}_API_KEY": "unused"}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        provider, protocol = self.server, self.server.protocol
        provider.requests.append(
            text := self.rfile.read(int(self.headers["Content-Length"])).decode()
        )
        try:
            if self.path.partition("?")[0] != protocol.path:
                raise Refused(f"This model takes tools only at {protocol.path}.")
            protocol.check(json.loads(text))
            step = provider.script.pop(0)
            if step == "hang":
                return provider.closing.wait()
            if step == "overflow" or isinstance(step, Refused):
                raise protocol.overflow if step == "overflow" else step
            self.answer(
                200, protocol.reply(step[0], step[1], f"call{len(provider.requests)}", step[2])
            )
        except Refused as refusal:
            error = {"type": "invalid_request_error", "message": str(refusal), "code": refusal.code}
            self.answer(refusal.status, {"type": "error", "error": error})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
