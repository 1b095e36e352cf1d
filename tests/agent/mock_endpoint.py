"""An OpenAI-compatible endpoint on loopback. It passes the control, and a test says what it does with other prompts."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONTROL = "get_code_word"


@dataclass
class Asked:
    body: dict
    headers: object

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools") or ()]

    @property
    def results(self):
        contents = [message["content"] for message in self.body["messages"] if message["role"] == "tool"]
        return [one if isinstance(one, str) else " ".join(block.get("text", "") for block in one) for one in contents]

    @property
    def is_control(self):
        return self.tools == [CONTROL]


def completion(message, finish="stop", prompt_tokens=100):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 10, "total_tokens": prompt_tokens + 10}
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": None} | message}
    return 200, {"id": "1", "object": "chat.completion", "created": 1, "model": "mock", "choices": [choice], "usage": usage}


def says(words, **how):
    return completion({"content": words}, **how)


def calls(name, arguments, id="same"):
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return completion({"tool_calls": [{"id": id, "type": "function", "function": {"name": name, "arguments": written}}]})


def refuses(status, words):
    return status, {"error": {"message": words}}


def in_turn(*replies):
    """One reply for each step. After them, it repeats the last result."""
    return lambda asked: replies[len(asked.results)] if len(asked.results) < len(replies) else says(f"It is {asked.results[-1]}")


passing_the_control = in_turn(calls(CONTROL, {"topic": "weather"}))


class Endpoint:
    def __init__(self):
        self.reply, self.control, self.asked = in_turn(), passing_the_control, []
        self.responses = None
        """Answers the body of a request to the Responses API, if the endpoint has that."""
        self.others = []
        """The paths of requests that are not for a completion."""
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                endpoint.others.append(self.path)
                self.send_error(404)

            def do_POST(self):
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.path == "/v1/chat/completions":
                    asked = Asked(json.loads(sent), self.headers)
                    endpoint.asked.append(asked)
                    status, content = (endpoint.control if asked.is_control else endpoint.reply)(asked)
                elif self.path == "/v1/responses" and endpoint.responses:
                    status, content = endpoint.responses(json.loads(sent))
                else:
                    return self.do_GET()
                body = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", "Content-Length": len(body), "Retry-After-Ms": 1}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                return self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._listener.server_port}/v1"
        self.model = {"name": "mock", "base_url": self.url}

    def close(self):
        self._listener.shutdown()
        self._listener.server_close()
