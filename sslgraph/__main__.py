import sys

from sslgraph.cli import program

sys.exit(program())
