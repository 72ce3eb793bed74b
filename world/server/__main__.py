"""`python -m world.server`: the server alone, for tests and benchmarks. It prints its port once it is ready."""

import argparse
import sys

from world.errors import WorldError
from world.options import ServerOptions
from world.roads.load import load_roads
from world.server.serve import serve

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--map", default="town")
parser.add_argument("--port", type=int, default=0, help="0 picks a free one")
parser.add_argument("--options", type=ServerOptions.model_validate_json, default="{}", help="ServerOptions as JSON")
arguments = parser.parse_args()
try:
    serve(load_roads(arguments.map), arguments.port, arguments.options, lambda port: print(port, flush=True))
except WorldError as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    sys.exit(130)
