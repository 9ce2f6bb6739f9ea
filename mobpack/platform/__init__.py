"""What CPython supplies to the runtime: SQLite, HTTP, files and traces."""
