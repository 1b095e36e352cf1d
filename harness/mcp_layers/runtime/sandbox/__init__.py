"""The sandbox, in which a server sees this machine's files, changes none of them, and reaches nothing but our stand-in."""
