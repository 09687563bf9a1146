"""Export to ONNX. A kind of model describes itself with `parts.py`, and `folder.py` does the rest."""
