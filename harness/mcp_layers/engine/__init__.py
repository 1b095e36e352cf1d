"""Runs the rules on a target. phases.py has the order, and probe.py what a rule is given."""
