"""`cage-ray train-explainer`, for `ray job submit`."""

import sys

from cage_ray.cli import main

main(["train-explainer", *sys.argv[1:]])
