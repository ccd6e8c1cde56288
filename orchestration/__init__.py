"""Everything that turns a config into a run.

A folder imports only from those after it: `sweeps`, `coordinator`, `telemetry`, `storage`, `config`, `runtime`.
"""
