"""The API, described for drf-spectacular. Imported only where the host has installed that app."""
