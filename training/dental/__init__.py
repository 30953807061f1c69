"""Training of the dental networks."""
