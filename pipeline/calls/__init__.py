"""A request goes in, and a stored reply comes out. This package knows nothing of rubrics.

One request passes through `session`, `asking` (which looks in the `store`), `caller` and one of the `transports`.
"""
