"""A trading challenge: priority groups, keys and a cleared inbox. Start with notifications.py."""
