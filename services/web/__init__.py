"""The HTTP API, DICOMweb and the dashboard."""
