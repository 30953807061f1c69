"""Takes in the files that other software exports to a folder. No file there is ever changed, moved or deleted."""
