"""The commands behind the Makefile: `python -m scripts run`, and so on."""
