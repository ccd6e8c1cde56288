"""How the current task is learned."""
