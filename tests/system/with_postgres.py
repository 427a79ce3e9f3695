"""Runs a command with WEIR_TEST_POSTGRES naming a throwaway PostgreSQL server."""

import os
import subprocess
import sys

from processes import Postgres

# Each test makes a database, and none of them cuts the power.
with Postgres(options="-c fsync=off -c full_page_writes=off -c autovacuum=off -c jit=off") as server:
    sys.exit(
        subprocess.call(
            sys.argv[1:], env={**os.environ, "WEIR_TEST_POSTGRES": server.url().replace("require", "disable")}
        )
    )
