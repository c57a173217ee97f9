"""The typed settings of one training, and how users' values become them."""
