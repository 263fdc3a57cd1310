"""Public data sets, read as their authors distribute them and written as labelled posts."""
