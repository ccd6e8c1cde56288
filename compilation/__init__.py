"""Records the tensor operations of an update or a policy, and replays them faster: as C, or as a CUDA graph."""
