"""The HTML pages: a thin face over `Inbox`. docs/pages.md describes them."""
