"""`python -m pointmac_ros` is the `pointmac` command."""

import sys

from pointmac_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
