"""The host's side of the sandbox: the pool of workers and the pipe to each."""
