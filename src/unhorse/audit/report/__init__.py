"""An audit in sentences, and its gate."""
