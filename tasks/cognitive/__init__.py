"""Tasks from psychology and neuroscience, as in chapter 5 of Moskovitz (2024)."""
