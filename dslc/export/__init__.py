"""Records a script function for any number of rows, and writes it as an ONNX model."""
