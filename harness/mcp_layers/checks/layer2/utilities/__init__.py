"""Pagination, logging, progress, completion and the other small features."""
