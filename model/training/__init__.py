"""From labelled posts to a bundle."""
