import sys

from pycodemode.frontends.cli import main

sys.exit(main())
