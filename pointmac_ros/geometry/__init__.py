"""Arrays in, arrays out: frames, sampling, neighbours, Chamfer distance and boxes."""
