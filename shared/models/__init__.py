"""The shipped models, as data, and how to load them or a site's replacements."""
