"""The clients that talk to a server, and the recorder of what they say."""
