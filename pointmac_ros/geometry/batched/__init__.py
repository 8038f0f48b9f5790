"""Torch twins of the CPU kernels, for batches of padded clouds.

Shapes are fixed and no value is read back, so CUDA graphs can record them. Points are float32, and
must lie round the origin.
"""
