"""One module for each command, which holds `<name>_command`."""
