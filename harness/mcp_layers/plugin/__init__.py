"""The pytest plugin. activation.py says which part runs in which process."""
