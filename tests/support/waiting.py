import time

# In seconds. Give it to every client too: httpx waits only 5, which a busy server's first answer can take.
TIMEOUT = 30


def wait_until(condition, timeout=TIMEOUT, interval=0.02, message=None):
    """Call `condition` until it gives something true, and return that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{message or condition.__qualname__}: still {value!r} after {timeout} s")
        time.sleep(interval)
    return value
