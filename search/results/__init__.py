"""What people read of a search: its status, verdict, report and TensorBoard events."""
