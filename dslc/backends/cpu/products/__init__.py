"""Matrix products: through BLAS at first, and in our own register tiles once they are hot."""
