"""Plain PyTorch: the definition of every kernel's result."""
