"""JSON Schema: validating, generating values and comparing. It knows no server."""
