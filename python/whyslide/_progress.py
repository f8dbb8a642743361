"""Shows a long call's progress, in a terminal or a notebook."""

import logging
import time
from typing import Any

# A shorter call shows nothing.
QUIET_SECONDS = 2
FORMAT = "{desc} {bar} {percentage:.0f}% {remaining} left{postfix}"


class Display:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._stage = ("", 0.0)
        self._bar: Any = None

    def note(self, text: str) -> None:
        logging.getLogger("whyslide").warning("%s", text)

    def show(self, stage: str, done: float, steps: float, status: str) -> None:
        if not steps or time.monotonic() - self._start < QUIET_SECONDS:
            return
        done = min(done, steps)
        if self._stage != (stage, steps) or done < self._bar.n:
            from tqdm.auto import tqdm

            self.close()
            self._bar = tqdm(desc=stage, total=steps, initial=done, leave=False, bar_format=FORMAT)
            self._stage = (stage, steps)
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
