"""The running system, as senders and callers meet it."""
