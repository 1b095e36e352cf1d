"""What can be judged only with the sandbox or the stand-in."""
