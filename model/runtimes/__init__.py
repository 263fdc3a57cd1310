"""Ways to run a network: plain fp32, and the fast forms that are compiled from it."""
