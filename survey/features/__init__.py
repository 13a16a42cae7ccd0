"""What is measured at each site, and the per-entry function that measures it."""
