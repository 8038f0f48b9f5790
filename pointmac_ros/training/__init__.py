"""Offline work: simulated views, data sets and the trainer."""
