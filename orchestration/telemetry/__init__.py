"""The stream of a run's events, and its listeners: the terminal, TensorBoard, the CSV files and users' callbacks.

It may import `storage`, `config` and `runtime`.
"""
