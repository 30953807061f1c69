"""One module per kind of destination. Each has `send`, and `probe`, which stores nothing there."""
