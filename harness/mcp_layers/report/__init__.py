"""Turns a result into what people and CI read."""
