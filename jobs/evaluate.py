"""`cage-ray evaluate`, for `ray job submit`."""

import sys

from cage_ray.cli import main

main(["evaluate", *sys.argv[1:]])
