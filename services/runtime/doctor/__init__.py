"""The checks of `readroom doctor`."""
