"""Plain data and the rules on it. Nothing here does I/O."""
