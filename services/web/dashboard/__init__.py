"""The pages. They are drawn on the server; their buttons call the HTTP API."""
