from tests.support.plugin import SITE_VARIABLES


def bare_environment(state_dir):
    """Undoes what the test run has set, so that a process starts as it would for a new user."""
    return {**dict.fromkeys([*SITE_VARIABLES, "BELFRY_PROCESS"]), "STATE_DIR": str(state_dir)}
