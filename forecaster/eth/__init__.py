"""ETH: a Euclidean encoder, a tangent-space transform and a hybrid hyperbolic score."""
