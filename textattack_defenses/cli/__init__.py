"""The command line interface.

Each command is a module that defines `SUMMARY`, `DESCRIPTION`, `add_arguments` and `run_command`.
It accesses the library through the package's lazy attributes or through imports inside functions,
so that `--help` loads no heavy dependency.
"""
