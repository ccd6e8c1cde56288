"""Compiles a recording to C in a second or two, for the CPU.

`lowering` turns each call into `steps`, `fusion` joins neighbouring assignments into loops, `source` writes those as
C, and `program` gives every buffer an address and runs it all. An operation that has no lowering is left to torch.
"""
