import sys

from sslgraph.cli import main

sys.exit(main())
