"""The host's side of the sandbox: the pool of workers, and the pipe to each."""

from pycodemode.sandbox.diagnosis import Diagnosis, diagnose
from pycodemode.sandbox.pool import Pool
from pycodemode.sandbox.worker import Worker

__all__ = ["Diagnosis", "Pool", "Worker", "diagnose"]
