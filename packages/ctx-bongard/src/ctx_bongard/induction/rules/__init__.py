"""Short logical rules over named features: how they are found, weighed, applied and put into words."""
