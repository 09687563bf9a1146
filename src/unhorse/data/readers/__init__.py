"""The file formats: each becomes a table of cells."""
