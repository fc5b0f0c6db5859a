"""The scenarios. A module whose scenarios run in the peer too imports nothing of Belfry's."""
