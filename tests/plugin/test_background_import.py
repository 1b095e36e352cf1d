import logging

from mcp_layers.clients.fastmcp.stack import Imports


def test_a_logger_may_appear_while_pytest_walks_them():
    imports = Imports()
    imports.begin("sdk").result()
    imports.stop()
    walk = iter(logging.root.manager.loggerDict.values())
    late = logging.getLogger("made.by.an.import")
    assert late not in list(walk)
    assert late in logging.root.manager.loggerDict.values()
