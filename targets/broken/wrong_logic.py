"""Broken at layer 1: it adds when asked to multiply.

`pytest -p wrong_logic` puts the same fault under the sample's own unit tests.
"""

import operator

import logic

logic.OPERATIONS["multiply"] = operator.add

if __name__ == "__main__":
    import server  # Late, so that the unit tests do not load FastMCP.

    server.main()
