"""Convolution and pooling of column-major images. `convolution`, `depthwise` and `pooling` choose among the methods."""
