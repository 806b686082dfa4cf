"""Mini-batch gradient descent on the lambdified gradients."""
