"""Reading ONNX files, rewriting their graphs and running them, with no need of the `onnx` package."""
