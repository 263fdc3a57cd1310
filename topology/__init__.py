"""How processes are arranged and started."""
