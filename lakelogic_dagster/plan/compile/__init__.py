"""From a contract and the columns of its inputs to a plan."""
