"""What lasts: sessions, the store, paused runs, shapes and the log."""
