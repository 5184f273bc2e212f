"""From a load plan to a commit."""
