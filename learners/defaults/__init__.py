"""What behaviour carries over from task to task."""
