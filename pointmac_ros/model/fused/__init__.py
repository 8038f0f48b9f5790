"""The shipped preset for one object on one CPU core, with its gradients written out.

Each module here is the twin of the torch module of its name, which defines the network and is the
tests' oracle. An object's activations fit a core's cache and no kernel holds the GIL, so cores work
on different objects and never wait for each other.

Matrices are float32 and (features, tokens): with tokens in the vector lanes, norms and softmaxes
need no sums across lanes, and weights need no packing. Python only strings a few large kernels
together, since it holds the GIL. A kernel named `..._back` takes the gradient of its namesake's
output to that of its input.
"""
