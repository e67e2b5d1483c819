"""Charts and pictures: what they hold, and the ways to show them."""
