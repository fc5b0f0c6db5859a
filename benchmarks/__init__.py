"""Times Belfry beside django-notifications-community. docs/performance.md has the method."""
