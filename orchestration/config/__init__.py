"""From the YAML that a user wrote to a checked `Plan`. Nothing here reads a run or starts a process.

Of `orchestration`, it may import only `runtime`.
"""
