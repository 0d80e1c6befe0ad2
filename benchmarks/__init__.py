"""Times rowgate and its peers as whole processes, on seeded data. Run it with `make bench`."""

import sys
from pathlib import Path

from dev import LOCAL

HOME = LOCAL / "bench"  # the data, a folder for each job, and the peers' environments
PEERS = Path(__file__).with_name("peers")
PEERS_PYTHON = HOME / "peers/bin/python"
BIN = Path(sys.executable).parent
