"""Measures which of a server's own lines were reached. instrument.py is the way in, and each language has a module."""
