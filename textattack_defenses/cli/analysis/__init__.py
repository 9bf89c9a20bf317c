"""The commands that turn finished runs into decisions and files, and the gate."""
