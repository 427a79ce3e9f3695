"""Runs a command with WEIR_TEST_POSTGRES naming a throwaway PostgreSQL server."""

import os
import subprocess
import sys

from processes import Postgres

with Postgres() as server:
    sys.exit(
        subprocess.call(
            sys.argv[1:], env={**os.environ, "WEIR_TEST_POSTGRES": server.url().replace("require", "disable")}
        )
    )
