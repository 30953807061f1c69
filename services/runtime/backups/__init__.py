"""Backing up a running installation to a folder, and restoring one. The folder is the same for both set-ups."""
