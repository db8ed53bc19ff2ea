"""`cage-ray train-classifier`, for `ray job submit`."""

import sys

from cage_ray.cli import main

main(["train-classifier", *sys.argv[1:]])
