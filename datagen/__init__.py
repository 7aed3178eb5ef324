"""Search logs and titles to training sets. No torch."""
