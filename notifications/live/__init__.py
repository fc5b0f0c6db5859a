"""Live updates. A change becomes `news`, the `hub` reads the inboxes that it names, and `streams` tell clients."""
