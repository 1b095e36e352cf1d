"""JSON-RPC messages, and the transports that carry them."""
