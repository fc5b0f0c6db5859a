"""The small Django project in which both libraries are timed."""
