"""From a `Cluster` to its `Completion`: admit, normalise, adapt, decode, restore."""
