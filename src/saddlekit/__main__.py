"""``python -m saddlekit`` is the ``saddlekit`` command."""

from saddlekit.cli import main

raise SystemExit(main())
