"""Runs a command with WEIR_TEST_POSTGRES naming a throwaway PostgreSQL server."""

import os
import subprocess
import sys

from processes import Postgres

# In memory, since each test makes and drops a database, and none of them cuts the power.
with Postgres(within="/dev/shm", options="-c autovacuum=off -c max_wal_size=128MB") as server:
    sys.exit(
        subprocess.call(
            sys.argv[1:], env={**os.environ, "WEIR_TEST_POSTGRES": server.url().replace("require", "disable")}
        )
    )
