"""The command is in its own module, since new processes cannot import a package's `__main__`."""

import sys

from .command import main

sys.exit(main())
