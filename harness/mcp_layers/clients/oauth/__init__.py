"""Logs in with OAuth, as a real client does. login.py has the whole, and steps.py names its steps."""
