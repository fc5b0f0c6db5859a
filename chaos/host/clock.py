"""Sets a worker's wall clock ahead or behind, by the seconds in the file that CHAOS_CLOCK names."""

import os
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from threading import Thread
from typing import Any

import time_machine


class Clock:
    def __init__(self, file: Path) -> None:
        self.file, self.skew = file, 0
        self.traveller: Any = None

    def start(self) -> None:
        Thread(target=self.follow_file, daemon=True).start()

    def follow_file(self) -> None:
        while True:
            with suppress(FileNotFoundError, ValueError):  # It is not written yet, or only half.
                if (skew := int(self.file.read_text())) != self.skew:
                    self.set(skew)
            time.sleep(0.2)

    def set(self, skew: int) -> None:
        self.traveller = self.traveller or time_machine.travel(timedelta()).start()
        time.time()  # The traveller's clock stands still until it is first read.
        self.traveller.shift(timedelta(seconds=skew - self.skew))
        self.skew = skew
        os.write(2, f"The clock of process {os.getpid()} is off by {skew:+} s.\n".encode())


def install(file: str) -> None:
    clock = Clock(Path(file))
    clock.start()
    os.register_at_fork(after_in_child=clock.start)  # Threads do not survive a fork.
