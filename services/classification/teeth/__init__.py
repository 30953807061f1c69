"""The steps of the dental verdict: each tooth's shape, number, conditions, work and bone loss, and the gaps."""
