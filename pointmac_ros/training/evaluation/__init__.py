"""Measuring a network: on benchmarks, on scans with ground truth, and in an ablation."""
