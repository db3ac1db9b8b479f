"""PyTorch networks and the one trainer. Torch is imported nowhere else."""
