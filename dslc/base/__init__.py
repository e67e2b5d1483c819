"""Source text, errors, configuration, resources and the disk cache."""
