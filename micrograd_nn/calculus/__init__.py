"""`grad`, `jacobian` and `hessian`, and the chain rule as a graph, on which they stand."""
