import argparse
import sys
import tempfile
from pathlib import Path

from ..rig import machine
from .bucket import bucket
from .everyday import edits, listing, reads, start
from .searching import searches, under_load
from .table import Table

PARTS = {part.__name__: part for part in (reads, listing, start, searches, under_load, edits, bucket)}

parser = argparse.ArgumentParser(prog="scripts/bench speed", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
wanted = parser.parse_args().parts or list(PARTS)
if unknown := set(wanted) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")
print(machine(), end="\n\n")
table = Table()
for name in wanted:
    with tempfile.TemporaryDirectory() as home:
        PARTS[name](table, Path(home))
sys.exit(f"\n{table.misses} target(s) missed." if table.misses else 0)
