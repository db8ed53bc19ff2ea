"""`cage-ray explain`, for `ray job submit`."""

import sys

from cage_ray.cli import main

main(["explain", *sys.argv[1:]])
