"""``compile = True`` on torch.

torch.compile never reads seqloom's Python. A step runs once on arrays without values, forward and backward, and leaves
a graph of ATen calls whose sizes are symbols (``tracer``, ``backend``). What that graph computes from the lengths alone
is cut off and stays on the host (``splitting``). The rest has no shape that depends on values, and is compiled
(``runner``).
"""
