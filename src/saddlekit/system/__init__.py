"""The blocks of K; recognising, scaling and diagnosing them."""
