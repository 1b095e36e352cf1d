"""The one path of a call: a request, a sequence that any client can replay, and the experiment that compares two replays."""
