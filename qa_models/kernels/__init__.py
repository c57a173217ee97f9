"""Every speed trick that replaces a plain torch operation. Each computes the same thing."""
