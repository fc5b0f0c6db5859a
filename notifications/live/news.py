"""How a change reaches the web processes."""
