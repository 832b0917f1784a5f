import sys

from pycaffe_lite.cli import main

sys.exit(main())
