"""Functions that edit a config in place, from what users write to what a run needs.

Those that decide something return lines for the log.
"""
