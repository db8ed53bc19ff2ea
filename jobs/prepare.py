"""`cage-ray prepare`, for `ray job submit`."""

import sys

from cage_ray.cli import main

main(["prepare", *sys.argv[1:]])
