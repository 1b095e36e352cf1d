"""Makes a request that is known to work under a condition of real use, and compares it with a control."""
