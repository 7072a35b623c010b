"""A very short wait for the other end of the pipe, without going to sleep.

Waking a sleeping process takes about as long as a whole call to a function of the host.
"""

from os import sched_yield
from select import poll
from time import monotonic

SPIN_SECONDS = 0.0002


def spin(readable: "poll") -> bool:
    """Whether something arrived."""
    deadline = monotonic() + SPIN_SECONDS
    while not readable.poll(0):
        if monotonic() > deadline:
            return False
        sched_yield()  # the other end may be waiting for this very processor
    return True
