"""Judgements and wording that several rules share."""
