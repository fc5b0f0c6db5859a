"""Races within the test's own process. The test must be transactional."""

from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def together(*actions):
    """Run each action in a thread with a connection of its own, and list what they return."""

    def run(action):
        try:
            return action()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(actions)) as threads:
        return list(threads.map(run, actions))
