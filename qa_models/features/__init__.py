"""Questions as windows of token ids."""
