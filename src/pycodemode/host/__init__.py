"""`CodeMode` and its sessions, which join the check, the sandbox, the bridge and the state."""
