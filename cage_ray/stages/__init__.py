"""The six stages. Each has a settings class, and a module with `check` and `run`."""
