"""The entry point of `python -m textattack_defenses`."""

from textattack_defenses.cli.main import main

raise SystemExit(main())
