"""The database, which is the truth about every study, case and piece of work."""
