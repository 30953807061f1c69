"""The dashboard's pages. They are rendered on the server, and their buttons call the HTTP API."""
