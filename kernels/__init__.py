"""Numba and Triton kernels. They know arrays, and nothing of tables or specs."""
