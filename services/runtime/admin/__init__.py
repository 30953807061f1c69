"""What the operator's commands do to an installation, and the tables and sentences that they print."""
