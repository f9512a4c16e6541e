"""Setting up a plan, iterating with it, verifying the answer, and moving on if it fails."""
