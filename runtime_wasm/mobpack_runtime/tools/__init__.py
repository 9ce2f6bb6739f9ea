"""The tools that members call. Each family joins a mob as a `Feature`."""
