"""What protects earlier tasks."""
