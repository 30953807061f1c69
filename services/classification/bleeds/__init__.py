"""The head CT verdict's steps: regions of blood, their rules, sizes and wording, and whether the scan is whole."""
