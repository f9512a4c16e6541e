"""The Python interface: taking the caller's operands, and giving results back in their kind."""
