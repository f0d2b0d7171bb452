import sys

from loopwatch_processor.cli import main

sys.exit(main())
