"""What the exploration shows: how far it got, and whether calls agree with each other."""
