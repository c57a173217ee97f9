"""The run folder: its storage, its study and its lease."""
