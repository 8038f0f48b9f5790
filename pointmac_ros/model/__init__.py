"""PointMAC: encoder, decoder, Bi-Aux units, the adaptation loop and checkpoints."""
