"""Reaching a server: starting it, finding the revisions that it speaks, and telling why it stopped answering."""
