"""The explorer, which finds calls that work by feeding each tool with what the others return."""
