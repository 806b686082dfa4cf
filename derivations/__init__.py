"""The library: one `.bp` file a topic."""
