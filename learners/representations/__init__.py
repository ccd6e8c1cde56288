"""What knowledge of the dynamics carries over from task to task."""
