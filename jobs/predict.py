"""`cage-ray predict`, for `ray job submit`."""

import sys

from cage_ray.cli import main

main(["predict", *sys.argv[1:]])
