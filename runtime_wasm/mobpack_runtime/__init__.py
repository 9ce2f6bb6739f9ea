"""The mob runtime: the same code on CPython and Pyodide."""
