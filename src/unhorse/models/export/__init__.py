"""Export to ONNX. A kind of model describes itself with `parts.py`, and `writing.py` does the rest."""
