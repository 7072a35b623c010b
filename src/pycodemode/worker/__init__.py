"""What runs inside the sandbox. It imports nothing of the host but `wire`."""
