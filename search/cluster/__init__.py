"""All that knows Ray: its session, the Tune executor, placement, and launching from a laptop."""
