"""Identifies each incoming file, whether it came over DICOM, over HTTP or from disk."""
