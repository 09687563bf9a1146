"""Which texts and threats an audit takes up next, where they run, and when its time is up."""
