"""Every check, by layer."""
