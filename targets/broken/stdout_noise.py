"""Broken at layer 2: it prints to stdout, which on stdio belongs to the protocol."""

import server

if __name__ == "__main__":
    print("Starting the calculator...", flush=True)
    server.main()
