"""The surroundings of a site, from coordinates alone."""
