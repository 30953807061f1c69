"""Scripts that make the shipped models. They need the `training` dependency group."""
