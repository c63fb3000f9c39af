"""Facts about code that passes and checks share."""
