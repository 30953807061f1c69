"""The running system: workers, the listener, the web server, their supervisor, and what operators do to them."""
