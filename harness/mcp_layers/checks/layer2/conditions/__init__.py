"""Requests that are known to work, made again under the conditions of real use."""
