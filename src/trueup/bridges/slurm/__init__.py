"""Slurm, by way of its own commands."""
