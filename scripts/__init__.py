"""The commands behind the Makefile. They need nothing but Python."""
