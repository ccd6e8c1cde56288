"""What every role shares: specs, trajectories, the codec, the registry and errors."""
