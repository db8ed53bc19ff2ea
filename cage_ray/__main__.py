from cage_ray.cli import main

main()
