"""Downloads the weights of `--model local`, or says why it cannot and exits with 1."""

import asyncio
import sys

from mobpack import MobpackError
from mobpack.local.models import fetch

try:
    asyncio.run(fetch("local"))
except MobpackError as error:
    sys.exit(str(error))
