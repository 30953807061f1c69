"""`readroom analyze`: the stages in a row, in one process."""
