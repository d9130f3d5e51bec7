"""`python -m hlo_frontend`."""

import sys

from hlo_frontend.cli.main import main

sys.exit(main())
