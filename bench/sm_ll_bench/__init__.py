"""The driver behind sm_ll-bench."""
