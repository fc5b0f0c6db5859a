"""Replies by mail. `receiving.py` has the whole path, from a mail's bytes to the type's `reply`."""
