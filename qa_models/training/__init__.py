"""The training loop, its optimizer, and one whole training into a folder."""
