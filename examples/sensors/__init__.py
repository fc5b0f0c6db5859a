"""Building alerts: topics, an opt-in channel and a throttle. Start with notifications.py."""
