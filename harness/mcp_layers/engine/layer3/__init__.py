"""Runs an agent on a target, for the rules of layer 3 and for the user's tests."""
