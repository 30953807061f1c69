"""The steps of the dental verdict: each tooth's shape, number, conditions and bone level, and the gaps."""
