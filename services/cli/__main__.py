"""Lets `python -m services.cli` stand for `readroom`."""

from services.cli.main import app

if __name__ == "__main__":
    app(prog_name="readroom")
