"""Where a controller keeps what it knows of a mob's hosts."""

REGISTRATIONS = "host/"  # under a mob's prefix: a document for each host that has a copy of it
