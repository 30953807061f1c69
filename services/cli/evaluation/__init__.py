"""`readroom evaluate`: scoring a labelled folder through the product."""
