"""Builds, starts and stops servers, on the host or in a container."""
