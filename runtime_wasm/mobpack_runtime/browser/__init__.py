"""The platform adapter for Pyodide in a worker, and in `js/` what boots it."""
