"""Official SDKs of other languages, each driven by a short program of ours. A folder here is an SDK, and is found by itself.

A program reads one request from each line of stdin, and answers each with a line on stdout, in any order:

    {"id": 1, "method": "tools/call", "params": {"name": "add"}}
    {"id": 1, "result": {"content": []}}
    {"id": 1, "raised": "Name: message", "trace": "..."}

Between these it reports each JSON-RPC message that passes the SDK's transport, as `{"sent": ...}` or `{"heard": ...}`. No proxy
records them, because it would change what the server meets.

The methods are MCP's own, and three more:

- `ready` is answered once the SDK is loaded.
- `connect` has `transport`, with `command` and `env` or with `url` and `headers`. Its `answers` hold, by method, the result
  for each request that the server may make.
- `close` ends the connection, after which the program can make another.

What the SDK complains of without raising goes to stderr. Every setting keeps its default but the time-outs,
since the target's own apply.
"""
