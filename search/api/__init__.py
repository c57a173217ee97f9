"""The verbs. Each imports what it needs when it is called, so that the quick ones stay quick."""
