"""Test-only notification types. Every module here is imported by every process of a test run."""
