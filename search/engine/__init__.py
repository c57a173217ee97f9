"""The coordinator, its jobs and the worker, with the executor and callback interfaces."""
