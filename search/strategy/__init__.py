"""What to try, what to continue and who won. Nothing here knows of Ray or the disk."""
