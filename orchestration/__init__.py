"""The coordinator, the runtimes that host its roles, and the run directory."""
