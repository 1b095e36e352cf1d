"""Layer 2: a direct client, with no model."""
