"""Where the system has no mechanism, Python tools run in Pyodide, under Deno's permissions."""
