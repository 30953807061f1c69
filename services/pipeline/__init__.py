"""The stages put together: which function reads which exam, and how a case passes through them."""
