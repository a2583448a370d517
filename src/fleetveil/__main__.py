import sys

from fleetveil.cli import main

sys.exit(main())
