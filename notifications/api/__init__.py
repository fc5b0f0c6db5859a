"""The JSON API: a thin face over `Inbox`. docs/api.md describes it."""
