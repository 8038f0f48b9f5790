"""Units of length. The command line lists them, so this needs only the standard library."""

METRES_IN = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
