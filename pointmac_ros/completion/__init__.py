"""From a `Cluster` to its `Completion`: preprocess, run and adapt the network, postprocess."""
