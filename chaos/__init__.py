"""Runs the real stack under load and faults, and checks the outcome. docs/promises.md explains it."""
