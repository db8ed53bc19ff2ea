"""`cage-ray run`, for `ray job submit`."""

import sys

from cage_ray.cli import main

main(["run", *sys.argv[1:]])
