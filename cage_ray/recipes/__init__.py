"""Recipes: YAML files of named stages, and the planner that runs them."""
