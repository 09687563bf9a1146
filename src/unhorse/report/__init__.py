"""The blocks that results are reported in, their two renderers, and progress. It knows no kind of result."""
