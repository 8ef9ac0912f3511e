"""Python imports this as it starts, if its directory is on PYTHONPATH."""

import os

from chaos.planted.planting import plant

plant(os.environ.get("CHAOS_BUGS", "").split())
