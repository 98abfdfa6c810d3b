"""Faults that end a command with one message and no traceback."""


class RunError(RuntimeError):
    """The run cannot go on, and the message says why."""

    exit_status = 1


class InputError(RunError):
    """A fault in the user's files, config or arguments. The message names the place and the fix."""

    exit_status = 2
