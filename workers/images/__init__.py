"""From an image reference to its bytes, safely."""
