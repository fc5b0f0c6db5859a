"""One small module for each task queue. NOTIFICATIONS["RUNNER"] chooses among them."""
