import sys

from mcp_layers.cli import main

sys.exit(main())
