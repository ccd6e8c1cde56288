"""The loop that drives a run through its phases, its ledger, and its side of each role.

It may import `telemetry`, `storage`, `config` and `runtime`. It knows no method by name.
"""
