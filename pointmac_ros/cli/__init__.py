"""The `pointmac` command."""
